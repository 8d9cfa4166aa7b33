from cybernetics.models.audit import Chain, Event, Redacting, SearchEntry
from cybernetics.models.boards import Board
from cybernetics.models.config import Config, ModelPrice, ModelRole, OutsideAgent, Provider
from cybernetics.models.leased import Leased
from cybernetics.models.people import Invitation, Membership, Organisation, Role, SigningKey, Token, User, Visit
from cybernetics.models.requests import KeyedRequest, SentForm
