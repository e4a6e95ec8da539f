"""A sweep from start to end: find its folder, train what that lacks, and report."""

from functools import partial
from typing import Any

from rich.console import Console

from cwcf_ray.core.console import say
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.migrations.sweep_runs import as_a_release_posed_it, remember_split
from cwcf_ray.problem.loading import ONLY_SUBGROUPS
from cwcf_ray.problem.problem import Problem
from cwcf_ray.protocol.in_run import add_protocol
from cwcf_ray.report.sweep.summary import OUTPUTS, summarise
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.analysis.subgroups import Members, write_members
from cwcf_ray.results.trials.records import is_saved
from cwcf_ray.storage.checkpoints import CHECKPOINTS, usual_interval
from cwcf_ray.storage.home import restore_home
from cwcf_ray.storage.manifest import SETTINGS, open_run
from cwcf_ray.sweeps.blanks import add_blank_findings
from cwcf_ray.sweeps.head_start import HeadStart
from cwcf_ray.sweeps.identity import SweepIdentity, own_code
from cwcf_ray.sweeps.logs.running import add_running
from cwcf_ray.sweeps.logs.source import Source, find_source
from cwcf_ray.sweeps.settings import (
    TABLE_IN_MEMORY,
    SweepSettings,
    grid_of,
    store_settings,
)
from cwcf_ray.sweeps.trials.cross_validation import check_cross_validation
from cwcf_ray.sweeps.trials.grid import Grid, share_models
from cwcf_ray.sweeps.trials.resolved import RESOLVED
from cwcf_ray.sweeps.trials.spec import specs_of
from cwcf_ray.tasks.registry import task_type
from cwcf_ray.training.options import checked_options


def run_sweep(
    settings: SweepSettings, console: Console, data: Any = None, labels: Any = None
) -> Analysis:
    """`data` and `labels` are a table in memory, in place of the one that the settings name."""
    restore_home()
    with HeadStart(settings) as ray:
        return _sweep(settings, console, data, labels, ray)


def _sweep(
    settings: SweepSettings, console: Console, data: Any, labels: Any, ray: HeadStart
) -> Analysis:
    source = find_source(settings, data, labels, settings.recipes.get(settings.recipe))
    settings, grid, running = source.settings, grid_of(source.settings), source.running
    problem = _load(source, grid, ray)
    check_cross_validation(problem, settings.cross_validation)
    extras = grid.variants.recipes, settings.model, settings.may_fail
    options = checked_options(problem, *extras)
    # Ray is slow to import, so a mistake in the settings or a small table shows before that.
    ray.if_run_is_new()
    from cwcf_ray.cluster.local_ray import share, shared_value
    from cwcf_ray.cluster.run import Run
    from cwcf_ray.sweeps.search.plan import plan_search
    from cwcf_ray.sweeps.search.samples import Search
    from cwcf_ray.sweeps.trials.devices import keep_device_choices, plan_resources
    from cwcf_ray.sweeps.trials.resuming import resume_trials
    from cwcf_ray.sweeps.trials.work import Shared, make_trial

    plan = plan_search(grid.variants, settings.first_seed)
    settings = _as_stored(settings, problem, plan.texts(), in_memory=data is not None)
    identify = partial(SweepIdentity, settings, more=options.identity() | plan.identity())

    def is_stored(posed: Problem) -> bool:
        identity = identify(posed)
        return identity.has_same_data and identity.may_be_released

    if old := as_a_release_posed_it(problem, source.posed, is_stored, **source.given):
        problem, options = old, checked_options(old, *extras)
    identity = identify(problem)
    identity.check_reading(problem)
    folder, outputs = identity.folder, (SETTINGS, RESOLVED, CHECKPOINTS, *OUTPUTS)
    with open_run(folder, "sweep", identity.values, outputs) as manifest:
        run = Run(folder, manifest, partial(is_saved, folder), settings.cluster, console)
        users = [key for key, spec in specs_of(manifest).items() if spec.may_run_own_code]
        run.keep_code(own_code(settings, options), users, settings.accept_code_changes)
        remember_split(manifest, problem)
        # A recipe may only pick among its λ for a budget, so no new trial need record one.
        budgets = sorted({*manifest.kept.get("mean_budgets", ()), *grid.mean_budgets})
        manifest.kept["mean_budgets"] = budgets
        if folds := settings.cross_validation.folds:
            run.keep("cross_validation.folds", folds)
        keep_device_choices(grid.variants.method, run)
        _introduce(console, problem)
        members = Members(problem.data.test.labels, problem.data.subgroups)
        wanted, has_floor = grid.choose(problem, specs_of(manifest)), bool(settings.min_recall)
        chosen = resume_trials(run, wanted, settings.recipes, has_floor)
        search = Search(plan, run, chosen)
        missing = run.ask_for({k: spec.model_dump(mode="json") for k, spec in search.specs.items()})

        def conclude(problem: Problem) -> None:
            """These take a second or two, so they need no trial of their own."""
            # After a failure, the recommendation may yet change.
            if not run.failures:
                add_protocol(
                    folder, problem, settings.protocol_questions, budgets, settings.recipes
                )
            add_blank_findings(folder, problem, budgets, settings.recipes)
            if warning := add_running(folder, problem, running):
                say(console, f"warning: {warning}")

        if specs := share_models({key: search.specs[key] for key in missing}):
            with ray:
                ray.connect()
                features = len(problem.spec.prices)
                resources, method = plan_resources(grid.variants.method, specs, run, features)
                manifest.save(folder)
                store_settings(folder, settings, method, specs_of(manifest).values())
                shared = share(
                    Shared(
                        folder,
                        problem,
                        resources,
                        grid.mean_budgets,
                        settings.baselines,
                        settings.cross_validation,
                        settings.protocol_questions,
                        settings.cluster.checkpoint_seconds or usual_interval(folder),
                    )
                )
                # The rows are in Ray's object store, and must not also stay in this process.
                del problem, old, source
                make = partial(make_trial, method=method, options=options, resources=resources)
                run.train(
                    [make(key, spec) for key, spec in specs.items()], shared, search.tuning(make)
                )
                conclude(shared_value(shared).problem)
        else:
            conclude(problem)
        write_members(folder, members)
        return run.finish(summarise)


def _load(source: Source[SweepSettings], grid: Grid, ray: HeadStart) -> Problem:
    grid.check_size(len(grid.lambdas) or 1)
    grid.check_baselines(task_type(source.settings))
    ray.if_table_is_large()
    problem = source.load()
    grid.check_size(len(grid.lambdas or problem.default_lambdas(fine=False)))
    if not len(problem.data.test):
        raise CwcfError("A sweep reports on test rows, and this table has none.")
    return problem


def _as_stored(
    settings: SweepSettings, problem: Problem, search: dict[str, str], in_memory: bool
) -> SweepSettings:
    # Repricing must leave them out too, whatever its prices.
    unpriced = [name for name, why in problem.data.left_out.items() if why == ONLY_SUBGROUPS]
    changes: dict[str, Any] = {"ignore": (*settings.ignore, *unpriced), "search": search}
    if in_memory:
        # Otherwise settings.json would name the default data set.
        changes["data"] = TABLE_IN_MEMORY
    return settings.model_copy(update=changes)


def _introduce(console: Console, problem: Problem) -> None:
    data = problem.data
    say(
        console,
        f"{data.name}: {counted(len(problem.spec.prices), 'feature')}, "
        f"{problem.spec.task.subject}; {len(data.train):,} training, "
        f"{len(data.validation):,} validation and {len(data.test):,} test rows.",
    )
    for warning in data.warnings:
        say(console, f"warning: {warning}")
