"""The tokens in the verifier's and triage's first requests of the standard round, whose brief is one line.

GPT-2's tokeniser counts the text of the messages and the JSON of the tools. It is fetched from Hugging Face.
"""

import json

from tokenizers import Tokenizer

from tests.bench.endpoint import standard
from tests.bench.figures import Figure
from tests.bench.people import Member, wait_for_rounds
from tests.support.scripts import ScriptedModel

TOKENISER = "openai-community/gpt2"
LIMITS = {"verify": 2999, "triage": 999}


def measure(installation):
    tokeniser, member = Tokenizer.from_pretrained(TOKENISER).compile(), Member(installation)
    with ScriptedModel() as model:
        model.respond = standard
        installation.serve(OPENAI_BASE_URL=model.url)
        member.start(member.new_board())
        wait_for_rounds("settled", 1)
    for role, limit in LIMITS.items():
        request = model.asked(role)[0]
        tools, text = (len(tokeniser.encode(part).ids) for part in (json.dumps(request.body["tools"]), request.text))
        yield Figure(f"tokens in the first {role} request", tools + text, limit, f"{tools} of them for tools")
