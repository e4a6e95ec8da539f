"""A sweep from start to end: find its folder, train what that lacks, and report."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.console import Console

from cwcf_ray.cluster.progress import say
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.problem.loading import ONLY_SUBGROUPS, fingerprint, load_problem
from cwcf_ray.problem.problem import Problem
from cwcf_ray.report.sweep.summary import OUTPUTS, summarise
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.analysis.subgroups import Members, write_members
from cwcf_ray.results.trials.integrity import check_trial
from cwcf_ray.results.trials.records import is_saved, record_name
from cwcf_ray.settings.problem import PATH_FIELDS, ProblemSettings
from cwcf_ray.storage.checkpoints import CHECKPOINTS, CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.home import restore_home
from cwcf_ray.storage.manifest import MANIFEST, Manifest, default_folder, open_run
from cwcf_ray.sweeps.corrections import explain_other_reading
from cwcf_ray.sweeps.cross_validation import check_cross_validation
from cwcf_ray.sweeps.settings import SweepSettings
from cwcf_ray.sweeps.stored import RESOLVED, SETTINGS, store_settings
from cwcf_ray.sweeps.trials import TrialSpec, choose_trials, share_models
from cwcf_ray.training.options import checked_options

if TYPE_CHECKING:
    from cwcf_ray.cluster.run import Run

DATA_HASH = "the hash of the data and prices"
IN_MEMORY = "(a table in memory)"
_LISTS_OF_CODES = ("missing", "not_missing")
# All that these do is in the data's hash.
_LISTS_OF_COLUMNS = ("ignore", "numeric", "categorical", "unavailable")


def run_sweep(
    settings: SweepSettings, console: Console, data: Any = None, labels: Any = None
) -> Analysis:
    """`data` and `labels` are a table in memory, in place of the one that the settings name."""
    settings, problem = _load(settings, data, labels)
    options = checked_options(problem, settings.recipes_used(), settings.model, settings.may_fail)
    # Ray is slow to import, so a mistake in the settings or the table shows before that.
    from cwcf_ray.cluster.local_ray import ray_session, share, shared_value
    from cwcf_ray.cluster.run import Run
    from cwcf_ray.cluster.tuning import Tuning
    from cwcf_ray.sweeps.devices import keep_choices, plan_resources
    from cwcf_ray.sweeps.reports import past_reports
    from cwcf_ray.sweeps.search import Search
    from cwcf_ray.sweeps.space import plan_search
    from cwcf_ray.sweeps.work import Shared, make_trial

    plan = plan_search(settings)
    settings = settings.model_copy(update={"search": plan.texts()})
    identity = _identity(settings, problem) | options.identity() | plan.identity()
    unsettled = {n.partition(".")[2]: value for n, value in settings.device_choices(None).items()}
    name = f"{problem.data.name}-{settings.recipe}"
    folder = RunFolder(settings.out or default_folder(name, identity | unsettled))
    outputs = SETTINGS, RESOLVED, CHECKPOINTS, *OUTPUTS
    identity = _spelt_as_before(folder, identity)
    _check_reading(folder, identity, problem)
    with open_run(folder, "sweep", identity, outputs) as manifest:
        run = Run(folder, manifest, partial(is_saved, folder), settings.cluster, console)
        keep_choices(settings, run)
        _introduce(console, problem)
        members = Members(problem.data.test.labels, problem.data.subgroups)
        earlier = _specs(manifest)
        chosen = choose_trials(settings, problem, earlier)
        chosen |= {key: earlier[key] for key in run.forget_damaged(check_trial, record_name)}
        _remove_spent_checkpoints(run)
        search = Search(settings, plan, run, _restart_outdated(chosen, settings, run))
        chosen = search.specs
        missing = run.ask_for({key: spec.model_dump(mode="json") for key, spec in chosen.items()})
        distil = partial(_distil, run, settings)
        if specs := share_models({key: chosen[key] for key in missing}):
            with ray_session(settings.cluster.address):
                features = len(problem.spec.prices)
                resources, method = plan_resources(settings, specs.values(), run, features)
                manifest.save(folder)
                store_settings(folder, settings, method, _specs(manifest).values())
                shared = share(Shared(folder, problem, resources, settings.without_recipes()))
                # The rows are in Ray's object store, and must not also stay in this process.
                del problem
                make = partial(make_trial, method=method, options=options, resources=resources)
                past = partial(past_reports, folder, _specs(manifest))
                tuning = Tuning(plan.scheduler, past, search.sampler(make), plan.callbacks)
                run.train([make(key, spec) for key, spec in specs.items()], shared, tuning)
                distil(shared_value(shared).problem)
        else:
            distil(problem)
        write_members(folder, members)
        return run.finish(summarise)


def _distil(run: "Run", settings: SweepSettings, problem: Problem) -> None:
    """It takes a second or two, so it needs no trial of its own."""
    from cwcf_ray.protocol.in_run import add_protocol

    # Otherwise the recommendation may yet change.
    if not run.failures:
        budgets = run.manifest.kept.get("mean_budgets", ())
        add_protocol(run.folder, problem, settings.protocol_questions, budgets, settings.recipes)


def _load(settings: SweepSettings, data: Any, labels: Any) -> tuple[SweepSettings, Problem]:
    settings.variants()
    settings.check_search()
    settings.check_size(len(settings.lambdas) or 1)
    settings.check_baselines()
    restore_home()
    problem = load_problem(settings, data=data, labels=labels)
    settings.check_size(len(settings.lambdas or problem.default_lambdas(fine=False)))
    if not len(problem.data.test):
        raise CwcfError("A sweep reports on test rows, and this table has none.")
    check_cross_validation(problem, settings.cross_validation)
    # Repricing must leave them out too, whatever its prices.
    unpriced = [name for name, why in problem.data.left_out.items() if why == ONLY_SUBGROUPS]
    settings = settings.model_copy(update={"ignore": (*settings.ignore, *unpriced)})
    if data is not None:
        # Otherwise settings.json would name the default data set.
        settings = settings.model_copy(update={"data": IN_MEMORY})
    return settings, problem


def _spelt_as_before(folder: RunFolder, identity: dict[str, Any]) -> dict[str, Any]:
    """A list that means what the run's own does takes its spelling, as ("b", "a") does "a,b"."""
    found = Manifest.load(folder).identity if folder.exists(MANIFEST) else {}
    same = [n for n in _LISTS_OF_CODES if set(found.get(n, ())) == set(identity.get(n, ()))]
    if found.get(DATA_HASH) == identity[DATA_HASH]:
        same += _LISTS_OF_COLUMNS
    rest = {name: value for name, value in identity.items() if name not in same}
    return rest | {name: found[name] for name in same if name in found}


def _check_reading(folder: RunFolder, identity: dict[str, Any], problem: Problem) -> None:
    if folder.exists(MANIFEST):
        found, wanted = Manifest.load(folder).identity, json.loads(json.dumps(identity))
        if found != wanted and found | {DATA_HASH: wanted[DATA_HASH]} == wanted:
            explain_other_reading(folder, problem.data.schema)


def _specs(manifest: Manifest) -> dict[str, TrialSpec]:
    return {key: TrialSpec.parse(spec) for key, spec in manifest.trials.items()}


def _identity(settings: SweepSettings, problem: Problem) -> dict[str, Any]:
    """Files count by their content, so a table may move.

    Defaults are left out, so that a setting added by a later version doesn't make old runs differ.
    """
    sections = (*settings.recipes, "baselines")
    names = {*ProblemSettings.model_fields, *sections} - {*PATH_FIELDS, "subgroup"}
    changed = settings.model_dump(mode="json", include=names, exclude_defaults=True)
    # More baselines extend a run, and `keep_choices` compares the rest once they are filled in.
    for name in ("baselines.methods", *settings.device_choices(None)):
        section, _, key = name.partition(".")
        changed.get(section, {}).pop(key, None)
    return {
        "recipe": settings.recipe,
        "effort": settings.effort,
        "vary": list(settings.vary),
        **{name: {} for name in sections},
        **changed,
        DATA_HASH: fingerprint(problem),
    }


def _remove_spent_checkpoints(run: "Run") -> None:
    """A trial that is killed just as it finishes leaves one."""
    for name in run.folder.list(CHECKPOINTS):
        if (key := name.removesuffix(".safetensors")) != name and run.is_finished(key):
            CheckpointFile(run.folder, key).remove()


def _restart_outdated(
    specs: dict[str, TrialSpec], settings: SweepSettings, run: "Run"
) -> dict[str, TrialSpec]:
    """A checkpoint is of no use to another version of its recipe."""
    current = {}
    for key, spec in specs.items():
        if spec.is_recipe and not run.is_finished(key):
            version = settings.recipes[spec.method].version
            if spec.recipe_version != version:
                CheckpointFile(run.folder, key).remove()
                say(
                    run.console,
                    f"note: {key} was begun by version {spec.recipe_version} of the "
                    f"{spec.method} recipe, and starts again with version {version}.",
                )
            spec = spec.model_copy(update={"recipe_version": version})
        elif spec.is_recipe and spec.recipe_version != settings.recipes[spec.method].version:
            say(
                run.console,
                f"note: {key} was made by version {spec.recipe_version} of the {spec.method} "
                "recipe, and is kept. Another --out would train it again.",
            )
        current[key] = spec
    return current


def _introduce(console: Console, problem: Problem) -> None:
    data, classes = problem.data, problem.data.schema.classes
    label = f"{len(classes)} classes" if classes else "a number to predict"
    say(
        console,
        f"{data.name}: {counted(len(problem.spec.prices), 'feature')}, "
        f"{label}; {len(data.train):,} training, "
        f"{len(data.validation):,} validation and {len(data.test):,} test rows.",
    )
    for warning in data.warnings:
        say(console, f"warning: {warning}")
