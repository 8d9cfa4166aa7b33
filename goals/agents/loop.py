"""The one loop that runs every agent. Each pass takes one step and stores it, so it can stop and go on anywhere."""

from cybernetics.config import settings_of
from goals.agents import asking, calling
from goals.agents.base import Agent, AgentFailed
from goals.models import AgentRun

MOST_MISTAKES = 4


def run_agent(agent: Agent) -> AgentRun:
    transcript = agent.open()
    while transcript.run.state == AgentRun.State.OPEN:
        agent.work.lease.before_step()
        # Read for every step, so that a change of the gate or a model applies at once.
        settings = settings_of(agent.work.board.organisation_id)
        if calls := transcript.unanswered():
            calling.answer_next(agent, transcript, calls, settings)
        elif reply := transcript.plain_reply():
            agent.on_plain_reply(transcript, reply)
        elif agent.is_finished(transcript):
            transcript.finish()
        elif len(mistakes := transcript.mistakes_in_a_row()) >= MOST_MISTAKES:
            raise AgentFailed(
                f"The {agent.kind} agent gave invalid output {len(mistakes)} times in a row. {mistakes[0]}"
            )
        elif (times := calling.repetitions(transcript)) >= calling.MOST_REPETITIONS:
            agent.on_going_in_circles(transcript, f"repeated the same calls {times} times, with the same results")
        elif transcript.run.requests >= agent.max_requests:
            agent.on_going_in_circles(transcript, f"made {agent.max_requests} model calls without finishing")
        else:
            agent.before_request(transcript, settings)
            asking.ask(agent, transcript, settings)
    return transcript.run
