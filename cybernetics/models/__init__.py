from cybernetics.models.agents import OutsideAgent
from cybernetics.models.audit import Chain, Event, Redacting, SearchEntry
from cybernetics.models.boards import Board
from cybernetics.models.config import Config, ModelPrice, ModelRole, Provider
from cybernetics.models.leased import Leased
from cybernetics.models.people import Invitation, Membership, Organisation, Role, Root, SigningKey, Token, User
from cybernetics.models.requests import KeyedRequest, SentForm

__all__ = [
    "Board",
    "Chain",
    "Config",
    "Event",
    "Invitation",
    "KeyedRequest",
    "Leased",
    "Membership",
    "ModelPrice",
    "ModelRole",
    "Organisation",
    "OutsideAgent",
    "Provider",
    "Redacting",
    "Role",
    "Root",
    "SearchEntry",
    "SentForm",
    "SigningKey",
    "Token",
    "User",
]
