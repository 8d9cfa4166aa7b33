"""What an agent is told about its shell."""

import os
import shutil

from gate.sandbox.hosts import own_loopback
from gate.sandbox.site import Backend, Mode, Site
from gate.sandbox.toolchains import SYSTEM_PATH

SCREENSHOTS = "screenshots"  # a folder in the scratch folder
MOST_SCREENSHOTS = 8
HOSTS_PROBLEM = (
    "Only the bubblewrap sandbox can hold commands to a list of hosts or to public ones, and this server does "
    "not use it. The operator can install bubblewrap, or an admin can allow the whole network instead."
)


def hosts_problem(backend: Backend) -> str:
    """Says why a list of hosts cannot be enforced. Empty if it can."""
    return "" if backend is Backend.BUBBLEWRAP else HOSTS_PROBLEM


def describe_shell(site: Site) -> str:
    """Describes the shell for a prompt. Nothing in it changes between rounds, so that the prompt can be cached."""
    if site.shell_refusal:
        return site.shell_refusal
    temporary = "Files in /tmp and background" if site.backend is Backend.BUBBLEWRAP else "Background"
    sentences = [
        "Each command runs in a new bash in the workspace, so `cd` and variables do not carry over.",
        f"{temporary} processes last until your run ends. Start a server with `background: true`.",
        site.caps.describe(),
        _layers(site),
        _browser(site),
    ]
    if site.backend is Backend.NONE:
        sentences.append("There is no sandbox, so every command waits for approval.")
    else:
        sentences += ["/tmp is closed: use $TMPDIR."] if site.backend is Backend.LANDLOCK else []
        sentences += [_network(site), *_asking(site)]
    if site.hosts and not site.network and (problem := hosts_problem(site.backend)):
        unless = " unless it is granted `network`" if site.backend is Backend.NONE else ""
        sentences.append(f"This board lists hosts, so a command is refused{unless}. {problem}")
    return " ".join(filter(None, sentences))


def describe_confinement(site: Site) -> str:
    """Describes the sandbox for the prompt of an agent that cannot ask for more access."""
    reach = "public hosts" if site.network else ", ".join(site.hosts)
    network = f"It reaches only {reach}, through the HTTP proxy that is set." if reach else "It has no network."
    sentences = ["You run in a sandbox, and cannot ask for more access.", network, site.caps.describe()]
    return " ".join(filter(None, [*sentences, _layers(site)]))


def _layers(site: Site) -> str:
    folders = ", ".join(site.layers().ignored)
    return folders and f"These start as mount points, so empty them rather than remove or rename them: {folders}."


def _browser(site: Site) -> str:
    # The whole browser needs a socket in TMPDIR, whose path is short enough only under bubblewrap.
    names = ["chromium-headless-shell", *(["chromium"] if site.backend is Backend.BUBBLEWRAP else [])]
    program = next((name for name in names if shutil.which(name, path=os.pathsep.join(SYSTEM_PATH))), None)
    if not program:
        return ""
    return (
        f"If the work changes a web page, look at it: run `mkdir -p ~/{SCREENSHOTS} && {program} --headless "
        f"--no-sandbox --window-size=1280,800 --screenshot=$HOME/{SCREENSHOTS}/NAME.png URL 2>&1 | tail -n 3`, and "
        f"read the file. People are shown up to {MOST_SCREENSHOTS} pictures that you leave in that folder."
    )


def _network(site: Site) -> str:
    if site.network:
        return "Commands have the whole network, and share localhost with the machine."
    if site.backend is Backend.LANDLOCK:
        return "Commands have no network, and cannot listen on localhost or call it."
    reach = f"Beyond it, commands reach only {', '.join(site.hosts)}, by HTTP and HTTPS through the proxy that is set."
    loopback = next(iter(own_loopback(site.hosts)), "localhost")
    beyond = reach if site.hosts else "There is no other network."
    return f"Later commands can call your servers at {loopback}. {beyond}"


def _asking(site: Site) -> list[str]:
    arguments = [] if site.network or hosts_problem(site.backend) else ["`hosts`", "`network`"]
    arguments += ["`readPaths`", "`writePaths`"] if site.mode is Mode.WRITE else ["`readPaths`"]
    return [
        f"To ask for more, give a `reason` and {' or '.join(arguments)}.",
        "What is granted holds for that call alone, which runs apart from your background processes.",
    ]
