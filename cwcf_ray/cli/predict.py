"""`cwcf predict`: a decision for each row of a file."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.options import with_options
from cwcf_ray.cli.table_options import FILE_OPTIONS
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted


@with_options("layout", FILE_OPTIONS)
@with_options("own", options.TERM_OPTIONS)
@with_options("choice", options.POLICY_OPTIONS)
def command(
    source: options.PolicySource,
    choice: dict[str, Any],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The rows. Columns match by name.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    own: dict[str, Any],
    layout: dict[str, Any],
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="COLUMNS", help="Columns to copy to the output."),
    ] = None,
    next_order: Annotated[
        bool,
        typer.Option("--next", help="Read blanks as not bought yet, and say what to order next."),
    ] = False,
    no_result: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="With --next: marks a purchase that came back empty."),
    ] = None,
    log: options.Log = None,
    overwrite: options.Overwrite = False,
    address: options.Address = None,
) -> None:
    """Write each row's label, what is believed of it, its cost and its purchases.

    The file is streamed, so it may be larger than memory.

    \b
    Examples:
      cwcf predict runs/clinic patients.csv --out decisions.csv --id patient
      cwcf predict runs/clinic patients.csv --out decisions.parquet --mean-budget 25
      cwcf predict runs/clinic patients.csv --out decisions.csv --price-columns 'price:*'
      cwcf predict policy.safetensors waiting.csv --out orders.csv --next --no-result NA
      cwcf predict runs/fraud s3://BUCKET/payments --out decisions.parquet --address auto
    """
    from cwcf_ray.data.cells.spellings import split_names
    from cwcf_ray.data.prepare.new_rows import column_names
    from cwcf_ray.serving.cases.limits import Limits
    from cwcf_ray.serving.files.output import check_destination, write_tables
    from cwcf_ray.serving.files.prediction import FilePrediction
    from cwcf_ray.serving.files.term_columns import TermColumns
    from cwcf_ray.serving.log.decision_log import DecisionLog
    from cwcf_ray.settings.evaluate import TermSettings
    from cwcf_ray.settings.problem import FileSettings

    if no_result and not next_order:
        raise CwcfError("--no-result goes with --next.")
    settings = FileSettings.parse(layout)
    destination, suffix = check_destination(out, file, overwrite), Path(out).suffix.lower()
    policy, withheld, hard_budget = options.load_policy(source, choice)
    limits = Limits.of(policy, withheld, hard_budget)
    has_commas = any("," in name for name in ids or ())
    schema = policy.agent.spec.schema
    ids = split_names(ids or (), column_names(file, settings, schema) if has_commas else ())
    if log is not None and len(ids) != 1:
        raise CwcfError("--log needs one column that names each case. Give it as --id COLUMN.")
    options.warn_of_floor(policy, terms := TermSettings.parse(own))
    columns = TermColumns.find(policy, terms, column_names(file, settings, schema) if own else ())
    done = FilePrediction(limits, ids, next_order, no_result or (), suffix != ".parquet", columns)
    kept = None if log is None else DecisionLog(policy, log)
    with kept or nullcontext(), options.spread_over(address) as spread:
        write_tables(destination, suffix, done.tables(file, settings, spread, kept))

    for warning in done.warnings:
        options.note(f"warning: {warning}")
    if done.flagged:
        rows = counted(done.flagged, "row")
        options.note(f"warning: odd or empty values in {rows}; see the column 'flags'.")
    if next_order:
        result = f"{done.rows - done.undecided:,} decided, {done.undecided:,} with an order"
    else:
        result = f"mean cost {done.cost / done.rows:.4g}"
    options.say(f"Wrote {counted(done.rows, 'row')} to {out}: {result}.")
