"""Finds out whether the checks notice variants of the work, in as few and as short runs as it can.

A variant first meets the *likely* tests, which are those that the change turned. Variants that get past these meet
the whole checks together, and are only told apart if a check fails. The test that failed is likely from then on.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from gate.proof import harness, probes, reports
from gate.proof.breaking import Variant, files_of
from gate.proof.change import as_written, reverting
from gate.proof.engine import Command, Engine
from gate.proof.harness import Files
from gate.proof.running import Haste, Run

MOST_LIKELY = 100
MOST_WAITING = 20
"""So many variants wait for a whole run, and no more, or time could run out with none of them answered."""
FEWEST_GROUPED, MOST_SPLIT_SINGLY = 6, 12

Group = list[Variant]


@dataclass(frozen=True)
class Answer:
    is_noticed: bool | None
    """None if it shows nothing: it did not compile, load or end, or only a name was missing."""
    tests: tuple[str, ...] = ()


@dataclass
class Witness:
    """A check that variants are put to."""

    command: Command
    usual: Run
    """Its run on the work as it is."""
    has_turned: bool
    """Whether it fails without the change."""
    likely: tuple[str, ...] = ()
    can_narrow: bool = True
    """Whether a run of only some tests is shorter than a whole one."""
    distrusted: set[str] = field(default_factory=set)
    """Tests that failed on a harmless edit. They are flaky, depend on others, or read the program's text."""

    def answer(self, run: Run) -> Answer:
        """Returns what a variant's run shows, apart from the tests that fail on the work itself."""
        if run.exit_code is None or run.start_error or run.did_not_load:
            return Answer(None)
        failing = set(run.failing) - set(self.usual.failing)
        if self.distrusted.issuperset(failing) and (failing or run.exit_code == self.usual.exit_code):
            return Answer(False)
        telling = sorted(failing.difference(self.distrusted, run.tests.missing_name if run.tests else ()))
        if not telling and (failing or self.usual.names_tests):  # or a linter objects, or a threshold of coverage
            return Answer(None)
        return Answer(True, () if self.command.hidden else tuple(telling))


@dataclass
class Trials:
    engine: Engine
    witnesses: list[Witness]
    harmless_edit: Files
    deadline: float
    answers: dict[Variant, Answer] = field(default_factory=dict)
    _past_likely: dict[Variant, set[str]] = field(default_factory=dict)
    """The variants that the likely tests did not notice, each with the tests that were likely at the time."""
    _apart: dict[bool, list[Group]] = field(default_factory=lambda: {True: [], False: []})
    """What is left of groups that failed, for narrow runs and for whole ones."""
    _grouped: set[Variant] = field(default_factory=set)

    @property
    def seconds_left(self) -> float:
        return self.deadline - self.engine.clock()

    def advance(self, asked: Sequence[Variant]) -> None:
        """Makes one run on each core, towards the answers for these variants."""
        has_likely = any(witness.likely for witness in self.witnesses)
        fresh = [variant for variant in asked if has_likely and variant not in self._past_likely]
        past = [variant for variant in asked if not has_likely or variant in self._past_likely]
        is_narrow = bool(fresh) and len(past) < MOST_WAITING
        groups = self._next_groups(fresh if is_narrow else past, is_narrow)
        for group, answer in self._put(groups, is_narrow):
            likely = {name for witness in self.witnesses for name in witness.likely}
            passed = set.intersection(*(self._past_likely.get(variant, set()) for variant in group))
            if is_narrow and answer.is_noticed is False:
                self._past_likely.update(dict.fromkeys(group, likely))
            elif not is_narrow and likely.intersection(answer.tests) - passed:
                for variant in group:  # the test that failed says which variant it was, and has to fail again to count
                    self._past_likely.pop(variant, None)
            elif len(group) == 1 and answer.tests and not is_narrow and passed.issuperset(answer.tests):
                self.answers[group[0]] = Answer(None)  # the same test has passed on the same variant
            elif answer.is_noticed is False or len(group) == 1:
                self.answers.update(dict.fromkeys(group, answer))
            else:
                size = 1 if len(group) <= MOST_SPLIT_SINGLY else max(8, len(group) // 8)
                self._apart[is_narrow] += [group[at : at + size] for at in range(0, len(group), size)]

    def _next_groups(self, asked: Sequence[Variant], is_narrow: bool) -> list[Group]:
        cores, wanted = self.engine.cores, set(asked)
        apart = [kept for group in self._apart[is_narrow] if (kept := [each for each in group if each in wanted])]
        waiting = {variant for group in apart for variant in group}
        rest = [variant for variant in asked if variant not in waiting]
        groups: list[Group] = []
        if is_narrow:  # these mostly fail, so only many of one file are worth a run together
            for _source, in_file in groupby(rest, lambda variant: variant[0].source):
                variants = list(in_file)
                is_many = len(set(variants) - self._grouped) >= FEWEST_GROUPED
                groups += _without_overlaps(variants) if is_many else [[variant] for variant in variants]
        else:
            size = math.ceil(len(rest) / cores) or 1
            groups += [group for at in range(0, len(rest), size) for group in _without_overlaps(rest[at : at + size])]
        ordered = sorted([*groups, *apart], key=len)  # so that what was begun is finished, should time run out
        self._apart[is_narrow] = [group for group in ordered[cores:] if group in apart]
        self._grouped.update(variant for group in ordered[:cores] for variant in group)
        return ordered[:cores]

    def _put(self, groups: list[Group], is_narrow: bool) -> Iterator[tuple[Group, Answer]]:
        """Yields each group with the answer of the first check that notices it."""
        unclear: list[Group] = []
        for witness in (each for each in self.witnesses if each.likely or not is_narrow):
            only = witness.likely if is_narrow else ()
            seconds = math.ceil(max(min(witness.usual.seconds * 3 + 3, self.seconds_left), 1))  # a variant may loop
            stops_early = is_narrow or not witness.distrusted  # or one of those would hide the rest
            command = replace(witness.command, haste=Haste(stops_early, only, seconds))
            runs = self.engine.run_all((command, files_of(group, self.engine.change.edits)) for group in groups)
            self.make_likely(witness, [name for run in runs for name in witness.answer(run).tests])
            # Only now, since that may have shown some of the tests that failed to be untrustworthy.
            answers = list(zip(groups, map(witness.answer, runs), strict=True))
            yield from ((group, answer) for group, answer in answers if answer.is_noticed)
            groups = [group for group, answer in answers if not answer.is_noticed]
            unclear += [group for group, answer in answers if answer.is_noticed is None]
        for group in groups:
            yield group, Answer(None if group in unclear else False)

    def make_likely(self, witness: Witness, names: Sequence[str]) -> None:
        """Adds these tests to the likely ones, if they pass by themselves on a harmless edit."""
        likely = tuple(dict.fromkeys([*names, *witness.likely]))[:MOST_LIKELY]
        if not (witness.can_narrow and witness.usual.tests and set(likely) - set(witness.likely)):
            return
        run = self.engine.run(replace(witness.command, haste=Haste(only=likely)), self.harmless_edit)
        answer = witness.answer(run)
        witness.distrusted.update(answer.tests)
        is_shorter = run.tests is not None and run.tests.ran < witness.usual.tests.ran
        witness.can_narrow = is_shorter and answer.is_noticed is not None
        witness.likely = tuple(name for name in likely if witness.can_narrow and name not in witness.distrusted)


def begin(
    engine: Engine, commands: Sequence[Command], proving: Sequence[str], harmless_edit: Files, seconds: float | None
) -> Trials:
    """Returns trials under the checks whose failure says something of the code. `proving` are the new tests."""
    usual = {command.text: engine.run(command, {}) for command in commands}
    if seconds is None:
        seconds = max(60, 5 * sum(run.seconds for run in usual.values()))
    trials = Trials(engine, [], harmless_edit, engine.clock() + seconds)
    found = [_witness(engine, each, proving) for each in commands if engine.passes(each, usual[each.text])]
    any_turned = any(witness.has_turned for witness, _turned in found)
    decoys = probes.decoys(as_written(edit for edit in engine.change.program if harness.is_source(edit.path)))
    for witness, turned in sorted(found, key=lambda each: (not each[0].has_turned, each[0].usual.seconds)):
        if witness.usual.names_tests:
            trials.make_likely(witness, turned)
        elif any_turned and not witness.has_turned:
            continue  # it may be a type checker, which would object to a dropped line whatever that does
        elif not engine.passes(witness.command, engine.run(witness.command, decoys)):
            continue  # it objects to the text of a harmless edit, as a formatter does
        trials.witnesses.append(witness)
    return trials


def _witness(engine: Engine, command: Command, proving: Sequence[str]) -> tuple[Witness, list[str]]:
    """Returns a check as a witness, with its tests that fail without the change and its new ones."""
    usual, without = engine.run(command, {}), engine.on_base(command)
    cases, added = usual.cases, usual.cases.keys() - without.cases
    turned = [*reports.fixed(without.tests, usual.tests), *(name for name in proving if name in cases)]
    if not turned and (engine.change.harness or added):
        without = engine.run(command, reverting(engine.change.program))
        # New tests may not load without the program, or be part of it.
        turned = [*reports.fixed(without.tests, usual.tests), *sorted(added.difference(without.cases))]
    has_turned = bool(turned) or not engine.passes(command, without)
    likely = [*turned, *sorted(added)] if has_turned else []
    return Witness(command, usual, has_turned), [name for name in likely if cases.get(name) == "passed"]


def _without_overlaps(variants: Sequence[Variant]) -> list[Group]:
    """Returns them in as few groups as can each be made at once."""
    groups: list[Group] = []
    ends: list[tuple[str, int]] = []  # where each group's last splice ends
    for variant in sorted(variants, key=lambda variant: (variant[0].source.path, max(each.start for each in variant))):
        path = variant[0].source.path
        start, stop = min(each.start for each in variant), max(each.stop for each in variant)
        place = next((place for place, end in enumerate(ends) if end < (path, start)), len(groups))
        if place == len(groups):
            groups.append([])
            ends.append((path, stop))
        groups[place].append(variant)
        ends[place] = (path, stop)
    return groups
