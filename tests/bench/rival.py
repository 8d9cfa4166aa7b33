"""The standard round's three agents on LangGraph, checkpointed in SQLite before every next step."""

import operator
import sqlite3
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from goals.agents.prompts import prompt
from goals.control.results import Report, Triage, Verdict


class RoundState(TypedDict):
    brief: str
    results: Annotated[list[dict], operator.add]


def file_tools(folder):
    @tool
    def read(path: str) -> str:
        """Read a file."""
        return (folder / path).read_text()

    @tool
    def write(path: str, content: str) -> str:
        """Write a file."""
        return f"Wrote {(folder / path).write_text(content)} bytes."

    return read, write


def agent(model, instructions, tools, result_name, shape):
    """A node that runs the usual loop of model and tools as a subgraph, until the model hands in its result."""
    result_tool = convert_to_openai_function(shape) | {"name": result_name}
    bound = model.bind_tools([*tools, result_tool], tool_choice="required")

    def ask(state):
        return {"messages": [bound.invoke([SystemMessage(instructions), *state["messages"]])]}

    def route(state):
        return END if state["messages"][-1].tool_calls[0]["name"] == result_name else "tools"

    loop = StateGraph(MessagesState).add_node("model", ask).add_node("tools", ToolNode(tools))
    loop = loop.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model").compile()

    def node(state):
        messages = loop.invoke({"messages": [HumanMessage(f"{state['brief']}\n{state['results']}")]})["messages"]
        return {"results": [shape.model_validate(messages[-1].tool_calls[0]["args"]).model_dump()]}

    return node


def standard_round(url, folder):
    """Gives a function that runs one."""
    folder.mkdir()
    read, write = file_tools(folder)
    model = ChatOpenAI(model="scripted", base_url=url, api_key="none", use_responses_api=False)
    agents = [
        ("task", agent(model, prompt("task", workspace=folder), [read, write], "submit_report", Report)),
        ("verify", agent(model, prompt("verify", workspace=folder), [read], "submit_verdict", Verdict)),
        ("triage", agent(model, prompt("triage"), [], "submit_triage", Triage)),
    ]
    saver = SqliteSaver(sqlite3.connect(folder.with_suffix(".sqlite3"), check_same_thread=False))
    graph = StateGraph(RoundState).add_sequence(agents).add_edge(START, "task").compile(checkpointer=saver)

    def run():
        thread = {"configurable": {"thread_id": uuid4().hex}}
        state = graph.invoke({"brief": "Write the notes and the plan.", "results": []}, thread, durability="sync")
        _report, verdict, triage = state["results"]
        assert verdict["met"]
        assert triage["defer"]

    return run
