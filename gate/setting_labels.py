"""How the settings are grouped and explained. Their types, limits and defaults are in `cybernetics.config`."""

from typing import NamedTuple

from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise


class Words(NamedTuple):
    label: StrOrPromise
    help: StrOrPromise


class Section(NamedTuple):
    anchor: str
    title: StrOrPromise
    description: StrOrPromise
    settings: dict[str, Words]


MODELS = Section(
    "models",
    _("Models"),
    _(
        "Write provider/model, or a bare name on the session model's provider. If an agent's own model is "
        "unavailable, it goes on once with the session model."
    ),
    {
        "session_model": Words(_("Session model"), _("Talks with people, and serves every agent that has no model.")),
        "task_agent_model": Words(
            _("Task agent"), _("Does the work. Blank: the role “default”, else the session model.")
        ),
        "verify_agent_model": Words(
            _("Verifier"), _("Measures the work. Blank: the role “verify”, else the session model.")
        ),
        "exam_agent_model": Words(_("Examiner"), _("Writes tests from the objective. Blank: the verifier’s model.")),
        "triage_agent_model": Words(
            _("Triage"), _("Sorts what is left. Blank: the role “triage”, else the session model.")
        ),
        "max_output_tokens": Words(
            _("Tokens in one reply"), _("Reasoning counts too. Blank: as many as the model allows, up to 32,000.")
        ),
        "reasoning_effort": Words(
            _("Reasoning effort"), _("More is slower and costs more. A model that has no such level uses its own.")
        ),
        "outage_minutes": Words(
            _("Minutes of outage"), _("How long a round waits for a provider that is down or busy, before it fails.")
        ),
    },
)
GATE = Section(
    "gate",
    _("The hard gate"),
    _("Keeps the session agent from doing the work itself. Task agents and verifiers are sandboxed, but not gated."),
    {
        "hard_gate": Words(
            _("The gate is on"), _("Gated tools are left out of every request, and refused if called anyway.")
        ),
        "gate_mode": Words(
            _("Mode"), _("An allowlist also gates every tool that is added later. A denylist lets it through.")
        ),
        "gate_allowlist": Words(
            _("Allowed tools"), _("In allowlist mode, the session agent may use these and the goal tool.")
        ),
        "gate_allowlist_extra": Words(
            _("Also allowed"), _("More tools that the session agent may use itself, in allowlist mode.")
        ),
        "gated_tools": Words(_("Gated tools"), _("The session agent may not use these, in denylist mode.")),
    },
)
APPROVALS = Section(
    "approvals",
    _("Approvals"),
    _("An agent can ask for the network, or for a path outside its workspace."),
    {
        "gate_approval_relay": Words(
            _("Ask people for approval"), _("Off rejects every request at once, for unattended use.")
        ),
        "approval_timeout_minutes": Words(
            _("Minutes to wait"), _("After this long, the agent is told that nobody answered.")
        ),
    },
)
CONVERSATION = Section(
    "conversation",
    _("The conversation"),
    _("How the session agent sorts what people write."),
    {
        "all_goals_mode": Words(
            _("Control mode"), _("Even a simple question becomes a goal. A board can override this with /cybernetics.")
        ),
        "input_policy": Words(_("While it is busy"), _("What becomes of a new message, in control mode.")),
        "implicit_trigger": Words(_("Start goals unasked"), _("Off: it uses the goal tool only when asked to.")),
        "tool_name": Words(_("Name of the goal tool"), _("As the session agent sees it.")),
    },
)
ROUNDS = Section(
    "rounds",
    _("Goals and rounds"),
    _("A goal can ask for another depth or executor."),
    {
        "depth": Words(_("Depth"), _("A quick goal is one round in a read-only workspace, with no verifier.")),
        "executor": Words(_("Executor"), _("Whether the task agent keeps its history between rounds.")),
        "task_agent": Words(
            _("Coding agent"), _("Who does the work, unless a goal says. The operator registers outside agents.")
        ),
        "rounds_per_subgoal": Words(_("Rounds in a row"), _("A goal pauses this many rounds after it was driven.")),
        "max_rounds": Words(_("Rounds in all"), _("Counted over a goal and its revisions, until a person answers.")),
        "max_concurrent_rounds": Words(_("Rounds at once"), _("Further rounds queue in order. 0 is no cap.")),
        "check_timeout_seconds": Words(_("Seconds for a check"), _("A check that takes longer is stopped, and fails.")),
        "check_runs": Words(
            _("Runs of a check"), _("For one that has turned to passing. If they disagree it is flaky, and fails.")
        ),
        "guard_harness": Words(
            _("Guard the tests"), _("If an agent changes the tests or how they run, the originals must pass too.")
        ),
        "proof_seconds": Words(
            _("Seconds for the map"),
            _("To find the lines that no test holds. Blank: five times the checks, and at least 60. 0: no map."),
        ),
        "strengthen": Words(
            _("Strengthen the tests"), _("If some changed code is untested, the agent gets one round to test it.")
        ),
        "examine": Words(
            _("Examine the work"), _("An agent that has not seen the work writes tests, which the work must pass.")
        ),
        "axioms": Words(_("Axioms"), _("Standing rules for every task agent and verifier, one a line.")),
    },
)
BUDGETS = Section(
    "budgets",
    _("Budgets"),
    _(
        "Tested before every model call. A goal that runs out pauses, and goes on when its budget is raised. A money "
        "budget needs a price for each model."
    ),
    {
        "goal_budget_tokens": Words(_("Tokens per goal"), _("Input and output, over a goal and its revisions.")),
        "goal_budget_usd": Words(_("US dollars per goal"), _("For a goal that has no budget of its own.")),
        "goal_budget_minutes": Words(_("Minutes per goal"), _("Of work; waiting for a person does not count.")),
        "monthly_budget_tokens": Words(_("Tokens per month"), _("For the whole organisation, by calendar month.")),
        "monthly_budget_usd": Words(_("US dollars per month"), _("The conversation counts too.")),
        "monthly_budget_minutes": Words(_("Minutes per month"), _("Of all agents' work together.")),
    },
)
SECTIONS = (MODELS, GATE, APPROVALS, CONVERSATION, ROUNDS, BUDGETS)

CHOICES: dict[str, dict[str, StrOrPromise]] = {
    "reasoning_effort": {
        "none": _("No reasoning"),
        "minimal": _("Minimal"),
        "low": _("Low"),
        "medium": _("Medium"),
        "high": _("High"),
        "xhigh": _("Very high"),
        "max": _("Highest"),
    },
    "gate_mode": {"allowlist": _("Allowlist"), "denylist": _("Denylist")},
    "input_policy": {
        "insert": _("Insert: hand it over at the next step"),
        "queue": _("Queue: keep it for the next turn"),
    },
    "depth": {"full": _("Full: works, and is verified"), "quick": _("Quick: only reads")},
    "task_agent": {},  # those that are registered
    "executor": {"ephemeral": _("A fresh agent each round"), "persistent": _("One agent for all rounds")},
}
# What a blank field means, where the setting's default value does not say it.
BLANKS: dict[str, StrOrPromise] = {
    "max_output_tokens": _("automatic"),
    "proof_seconds": _("automatic"),
    "reasoning_effort": _("the provider's"),
    "task_agent": _("built-in"),
    "gate_mode": CHOICES["gate_mode"]["allowlist"],
}
TOOL_LISTS = ("gate_allowlist", "gate_allowlist_extra", "gated_tools")
