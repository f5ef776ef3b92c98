"""Runs one entry point."""

from __future__ import annotations

import ast
import gc
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gradpath import rules
from gradpath.analysis import clearing, coverage, driver, steps, wariness
from gradpath.analysis.call_sites import Usage
from gradpath.analysis.callers import Identity, callers
from gradpath.analysis.coarsening import Coarsening, CoarserRestart, watch
from gradpath.analysis.declarations import DeclaringHost
from gradpath.analysis.outline import functions, outline
from gradpath.analysis.runtime import with_deep_stack, without_collecting
from gradpath.analysis.skipped import Skipped, skipped_by
from gradpath.autograd.engine import Autograd
from gradpath.autograd.objects import is_module
from gradpath.domain.guards import ALWAYS, MAX_PRODUCTS, OutOfBudget
from gradpath.domain.sites import Module
from gradpath.interpreter.evaluation import imports, unseen_calls
from gradpath.interpreter.machine import Machine
from gradpath.models.launch import Alternative, launch_of
from gradpath.models.torch import modules
from gradpath.record.gates import Gate, closed_tests
from gradpath.record.recording import Recording
from gradpath.results import BackwardCall, Cancelled, Failure, Finding, Severity, Span, TrainingStep
from gradpath.rules.declaration import Diagnosis
from gradpath.workspace import ModuleLocation, Workspace, questions
from gradpath.workspace.questions import Answers

_DEFAULTS_ONLY = "there are too many settings, so only their defaults were followed"
_LOGIC_FOR_JUDGING = MAX_PRODUCTS // 4
"""For the rules, and again for the verdicts on the steps."""

Ran = dict[Path, frozenset[str]]


@dataclass(frozen=True, order=True)
class Entry:
    path: Path
    definition: str = ""
    """The top-level function or class to drive. Empty to run the file as a script."""
    assumption: str = ""
    """What all its crashes rest on, which makes them warnings."""
    arguments: tuple[str, ...] = ()
    """The script's command line."""
    usage: Usage = field(default_factory=Usage)
    """How the project calls the methods of the definition."""
    written: str = ""
    """In a notebook, the file that a cell writes, to run in the notebook's place."""


@dataclass(frozen=True)
class Outcome:
    """The part of a run that is plain data, and so can be kept on disk or sent between processes."""

    entry: Entry
    findings: tuple[Finding, ...] = ()
    backward_calls: tuple[BackwardCall, ...] = ()
    failure: Failure | None = None
    texts: frozenset[Path] = frozenset()
    """The files of the modules that ran."""
    is_coarsened: bool = False
    """It left out a package that took too long to follow."""
    skipped: Skipped = field(default_factory=Skipped)
    """Known only for a script that was followed in full."""
    alternatives: tuple[Alternative, ...] = ()
    """The other configurations that the script could be started with."""
    steps: tuple[TrainingStep, ...] = ()
    """The verdict on each backward call that ran."""
    missed_steps: tuple[TrainingStep, ...] = ()
    """What kept the run from the others."""
    entered: frozenset[Span] = frozenset()
    """The hooks that ran, and those that a method which ran overrides."""
    work: int = 0
    """The steps of the interpreter that it took."""
    callers: dict[Identity, tuple[Span, ...]] = field(default_factory=dict)
    ran: Ran = field(default_factory=dict)
    """For each of the user's modules, the dotted names of the functions that were entered."""
    answers: Answers = field(default_factory=dict)
    """All that the run asked of the workspace."""


@dataclass(eq=False)
class Run:
    outcome: Outcome
    recording: Recording | None
    """None after a failure of our own."""
    diagnoses: list[tuple[Finding, Diagnosis[object]]]


def run_entry(
    workspace: Workspace, entry: Entry, *, observe: bool = False, cancelled: Callable[[], bool] | None = None
) -> Run:
    """With `observe`, the machine also keeps the value of every expression."""
    with without_collecting(), questions.noting() as answers:
        run = with_deep_stack(lambda: _run_warily(workspace, entry, observe, cancelled))
    run.outcome = replace(run.outcome, answers=answers)
    return run


def outcome_of(workspace: Workspace, entry: Entry, cancelled: Callable[[], bool] | None = None) -> Outcome:
    """A collection that is due comes as soon as the run is garbage, while it is all in the youngest generation."""
    with without_collecting():
        outcome = run_entry(workspace, entry, cancelled=cancelled).outcome
        if gc.get_count()[0] > gc.get_threshold()[0]:
            gc.collect(0)
    return outcome


def _run_warily(workspace: Workspace, entry: Entry, observe: bool, cancelled: Callable[[], bool] | None) -> Run:
    """An error stands only if a second run has it too, in which unseen code changes the values that it is given."""
    run = _run_with_defaults_too(workspace, entry, observe, cancelled)
    if run.recording is None or not (errors := wariness.suspects(run.recording, run.diagnoses)):
        return run
    wary = _run_affordably(workspace, entry, False, cancelled, is_wary=True)
    errors = wariness.unconfirmed(errors, wary.outcome.findings)
    hedge = partial(wariness.hedged, errors=errors, condition=wariness.assumption(wary.recording or run.recording))
    ran = _joined(run.outcome.ran, wary.outcome.ran)
    run.outcome = replace(run.outcome, findings=tuple(map(hedge, run.outcome.findings)), ran=ran)
    run.diagnoses = [(hedge(finding), diagnosis) for finding, diagnosis in run.diagnoses]
    return run


def _run_with_defaults_too(
    workspace: Workspace, entry: Entry, observe: bool, cancelled: Callable[[], bool] | None
) -> Run:
    """An unseen network that only a flag brings in, as from a checkpoint, must silence no rule for the usual run."""
    run = _run_behind_gates(workspace, entry, observe, cancelled)
    if run.recording is None or not steps.has_optional_network(run.recording):
        return run
    usual = _run_affordably(workspace, entry, False, cancelled, defaults_only=True)
    heard = {finding.rule for finding in run.outcome.findings}
    added = [each for each, _ in usual.diagnoses if each.severity is Severity.WARNING and each.rule not in heard]
    ran = _joined(run.outcome.ran, usual.outcome.ran)
    run.outcome = replace(run.outcome, findings=(*run.outcome.findings, *added), ran=ran)
    return run


def _run_behind_gates(workspace: Workspace, entry: Entry, observe: bool, cancelled: Callable[[], bool] | None) -> Run:
    """Code behind a test that never passes has no record, so a second run looks there for a step that is missing."""
    run = _run_affordably(workspace, entry, observe, cancelled)
    if run.recording is None or not (closed := closed_tests(run.recording)):
        return run
    opened = _run_affordably(workspace, entry, observe, cancelled, closed)
    ran = _joined(run.outcome.ran, opened.outcome.ran)
    if any(isinstance(diagnosis.evidence, Gate) for _, diagnosis in opened.diagnoses):
        run = opened
    run.outcome = replace(run.outcome, ran=ran)
    return run


def _joined(first: Ran, second: Ran) -> Ran:
    return first | {path: names.union(first.get(path, ())) for path, names in second.items()}


def _run_affordably(
    workspace: Workspace,
    entry: Entry,
    observe: bool,
    cancelled: Callable[[], bool] | None,
    closed: frozenset[ast.AST] = frozenset(),
    is_wary: bool = False,
    defaults_only: bool = False,
) -> Run:
    coarsening = Coarsening(defaults_only)
    ran: Ran = {}
    while True:
        vm = Machine(workspace, cancelled)
        vm.budget.closed_tests, vm.budget.is_wary = closed, is_wary
        watch(vm, coarsening, entry.path, not entry.definition)
        try:
            run = _run(vm, entry, observe)
        except CoarserRestart as request:
            coarsening = request.coarsening
            continue
        finally:
            # What an abandoned attempt entered has decided how the next one runs.
            ran = _joined(ran, _ran(vm))
        if not coarsening.defaults_only or vm.history.exhaustions or _reaches_its_backwards(workspace, run.outcome):
            run.outcome = replace(run.outcome, ran=ran)
            return run
        coarsening = replace(coarsening, defaults_only=False, keeps_settings=True)


def _reaches_its_backwards(workspace: Workspace, outcome: Outcome) -> bool:
    calls = outline(workspace.source(outcome.entry.path)).backward_calls
    followed = {call.span for call in outcome.backward_calls}
    return bool(followed) and all(span in followed for span, name in calls if name == outcome.entry.definition)


def _run(vm: Machine, entry: Entry, observe: bool) -> Run:
    workspace = vm.imports.workspace
    launch = launch_of(vm)
    launch.script, launch.arguments = entry.path, entry.arguments
    libraries = vm.host = DeclaringHost(vm)
    vm.history.observed = {} if observe else None
    vm.imports.search.append(entry.path.parent)
    source = workspace.source(entry.path)
    source = source.written.get(entry.written, source)
    location = ModuleLocation(entry.path, (entry.path.parent,) if entry.path.stem == "__init__" else ())
    module = vm.imports.modules[entry.path] = Module(
        entry.path.stem if entry.definition else "__main__", location, source, True
    )
    recording, failure = None, None
    diagnoses: list[tuple[Finding, Diagnosis[object]]] = []
    findings: list[Finding] = []
    calls: tuple[BackwardCall, ...] = ()
    skipped = Skipped()
    reached: tuple[TrainingStep, ...] = ()
    missed: tuple[TrainingStep, ...] = ()
    try:
        try:
            frame = imports.run_module(vm, module)
            if entry.definition and frame is not None:
                driver.drive(vm, frame, entry.definition, entry.usage)
            elif frame is not None:
                driver.launch(vm, frame)
        except (OutOfBudget, RecursionError):
            if vm.budget.checkpoint is not None:
                vm.budget.checkpoint()  # Conditions can outgrow the budget between two checkpoints.
            vm.note_exhaustion("the work limit for one entry point was reached here, and the rest was not followed")
        vm.budget.checkpoint = None
        vm.path_condition, vm.logic.limit = ALWAYS, vm.logic.work + _LOGIC_FOR_JUDGING
        copies = (f"the project's own `{name}` behaves as the library does" for name in imports.replaced_by_models(vm))
        assumption = entry.assumption or libraries.assumption or next(copies, "")
        recording = _record(vm, libraries.autograd, replace(entry, assumption=assumption))
        try:
            diagnoses.extend(rules.diagnose(recording))
        except OutOfBudget:
            vm.note_exhaustion("the conditions in this entry point are too involved to judge")
        vm.logic.limit = vm.logic.work + _LOGIC_FOR_JUDGING
        provisos = [each.unless for _, each in diagnoses if each.unless]
        diagnoses = [pair for pair in diagnoses if not pair[1].unless]
        findings = [finding for finding, _ in diagnoses] + _exhaustions(recording)
        findings = launch.findings(findings)
        calls = coverage.followed(recording)
        reached = steps.reached(recording, unseen_calls.callees(vm), provisos)
        missed = steps.missed(recording, {step.span for step in reached})
        if recording.is_script and recording.is_complete and not vm.budget.defaults_only:
            skipped = skipped_by(vm)
    except (Cancelled, CoarserRestart):
        raise
    except Exception as error:  # A fault of ours must cost this entry point only.
        where = vm.site().user().span if hasattr(getattr(vm, "node", None), "lineno") else Span(entry.path, 1, 1, 1, 1)
        failure = Failure(
            entry.path, entry.definition or "the script", f"near {where.path}:{where.line}\n{traceback.format_exc(-25)}"
        )
        message = (
            f"gradpath failed here ({type(error).__name__}), so {failure.entry} was not analysed. Please report this."
        )
        recording, diagnoses = None, []
        findings = [
            Finding(
                "not-analysed",
                Severity.INFO,
                message,
                where if where.path == entry.path else Span(entry.path, 1, 1, 1, 1),
            )
        ]
    texts = frozenset(each.source.path for each in vm.imports.modules.values() if each.source)
    outcome = Outcome(entry, tuple(findings), calls, failure, texts, bool(vm.imports.left_out), skipped)
    outcome = replace(outcome, alternatives=tuple(launch.alternatives), callers=callers(diagnoses))
    outcome = replace(outcome, steps=reached, missed_steps=missed, entered=_entered_hooks(vm), work=vm.budget.steps)
    return Run(outcome, recording, diagnoses)


def _ran(vm: Machine) -> Ran:
    sources = (each.source for each in vm.imports.modules.values() if each.is_user_code and each.source is not None)
    entered = vm.history.activations
    return {each.path: frozenset(name for name, node in functions(each) if node in entered) for each in sources}


def _entered_hooks(vm: Machine) -> frozenset[Span]:
    sources = (each.source for each in vm.imports.modules.values() if each.is_user_code and each.source is not None)
    hooks = {node: hook for source in sources for node, hook in outline(source).hooks.items()}
    entered = {node for node in hooks if node in vm.history.activations}
    for cls in {instance.cls for instance in vm.history.structures}:
        methods = [each for base in cls.mro if base.node is not None for each in base.node.body if each in hooks]
        for is_step in (False, True):
            overriding = [each for each in methods if hooks[each].is_step == is_step]
            if overriding and overriding[0] in entered:
                entered.update(overriding)
    return frozenset(hooks[node].span for node in entered)


def _record(vm: Machine, autograd: Autograd, entry: Entry) -> Recording:
    networks = [each for each in vm.history.structures if is_module(each)]
    return Recording(
        path=entry.path,
        definition=entry.definition,
        is_complete=not vm.history.exhaustions and not _has_unread(vm),
        defaults_only=vm.budget.defaults_only,
        source_clears=clearing.is_in_source(vm),
        assumption=entry.assumption,
        steps=vm.budget.steps,
        logic=vm.logic,
        history=vm.history,
        modules=vm.imports.modules,
        nodes=autograd.nodes,
        events=autograd.events,
        faults=autograd.faults,
        leaves=autograd.leaves,
        members={each: [(name, value) for _, name, value in modules.members(vm, each)] for each in networks},
    )


def _has_unread(vm: Machine) -> bool:
    return any(module.source is not None and module.source.problems for module in vm.imports.modules.values())


def _exhaustions(recording: Recording) -> list[Finding]:
    notes = list(recording.history.exhaustions.values())
    if recording.defaults_only:
        notes += [(site.user(), _DEFAULTS_ONLY) for site in recording.history.settings[:1]]
    return [
        Finding("not-analysed", Severity.INFO, f"Not fully analysed: {reason}.", site.span)
        for site, reason in notes
        if site.frame.module.is_user_code and hasattr(site.node, "lineno")
    ]
