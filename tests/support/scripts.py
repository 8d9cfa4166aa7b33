"""The scripted endpoint with a script for each agent. A script takes a request and gives an answer."""

from tests.support.model_server import ModelServer, call, say

RESULT_TOOLS = {
    "submit_report": "task",
    "submit_verdict": "verify",
    "submit_triage": "triage",
    "submit_exam": "exam",
    "submit_ruling": "ruling",
}


def role_of(request):
    if not request.tools:
        return "summary"
    return next((role for tool, role in RESULT_TOOLS.items() if tool in request.tools), "session")


def steps(*answers):
    """One answer for each step since the agent's last input, and then the last one again."""

    def script(request):
        roles = [turn.role for turn in request.turns]
        since_input = roles[len(roles) - roles[::-1].index("user") :]
        return answers[min(since_input.count("assistant"), len(answers) - 1)]

    return script


def report(summary="Done.", done=True, **more):
    return call("submit_report", summary=summary, done=done, **more)


def verdict(met=True, **more):
    return call("submit_verdict", **{"met": met, "criteria": [{"criterion": "It is done", "pass": met}], **more})


def triage(**lists):
    return call("submit_triage", **lists)


def exam(command, files):
    return call("submit_exam", command=command, files=files, cannotTest="")


def ruling(exam_is_wrong, reason):
    return call("submit_ruling", examIsWrong=exam_is_wrong, reason=reason)


def writes(path, content="done\n"):
    return steps(call("write", path=path, content=content), report(artifacts=[path]))


def runs(command, **more):
    return steps(call("bash", command=command, **more), report())


class ScriptedModel(ModelServer):
    """Until a test says otherwise, the task agent claims success, the verifier agrees, and there is no exam."""

    KEY = "sk-the-servers-own-key"

    def __init__(self, **options):
        super().__init__(self.by_role, **options)
        self.reset()

    def reset(self):
        self.task, self.verify, self.triage = steps(report()), steps(verdict()), steps(triage())
        self.exam = steps(call("submit_exam", cannotTest="It is scripted."))
        self.ruling = steps(ruling(False, "The work is wrong."))
        self.session, self.summary = steps(say("OK")), steps(say("A summary."))
        self.respond = self.by_role
        self.requests.clear()

    def by_role(self, request):
        return getattr(self, role_of(request))(request)

    def asked(self, role):
        return [request for request in self.requests if role_of(request) == role]
