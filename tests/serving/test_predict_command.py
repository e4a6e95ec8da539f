import csv

import pyarrow.parquet
import pytest

from cwcf_ray.serving.files import batches
from tests.serving import clinic

# Another order than training's, an extra column, and decimal commas.
PATIENTS = """\
shade;size;patient;iron;glucose;fever;age
dark;3;007;20;7,2;yes;30
light;0;008;20;5;no;30
purple;3;009;20;8,5;yes;30
;;010;20;8,5;yes;30
"""


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def patients(tmp_path):
    (tmp_path / "patients.csv").write_text(PATIENTS)
    return tmp_path / "patients.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


def test_writes_a_decision_for_each_row(cwcf, policy_file, patients, out):
    status, said, notes = cwcf("predict", policy_file, patients, "--out", out, "--id", "patient")
    assert status == 0
    assert "4 rows" in said and "mean cost 34.25" in said
    assert str(policy_file) in notes and "odd or empty values" in notes
    rows = read(out)
    assert [(r["patient"], r["label"], r["cost"], r["bought"], r["flags"]) for r in rows] == [
        ("007", "ill", "62", "age; fever; glucose; iron; scan", ""),
        ("008", "healthy", "1", "age; fever", ""),
        ("009", "ill", "62", "age; fever; glucose; iron; scan", "shade: unseen category"),
        ("010", "healthy", "12", "age; fever; glucose; iron", ""),
    ]
    assert [float(r["probability_ill"]) for r in rows] == pytest.approx([0.9, 0.1, 0.9, 0.4], 1e-5)


def test_batches_keep_their_order(cwcf, policy, policy_file, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "batch_rows", lambda policy: 64)
    values = clinic.make_rows(500, seed=4).values
    write(tmp_path / "in.csv", [{"cost": n, **clinic.as_cells(v)} for n, v in enumerate(values)])
    out = tmp_path / "out.parquet"
    assert cwcf("predict", policy_file, tmp_path / "in.csv", "--out", out, "--id", "cost")[0] == 0
    assert pyarrow.parquet.ParquetFile(out).num_row_groups > 1
    table = pyarrow.parquet.read_table(out).to_pydict()
    assert table["input_cost"] == [str(n) for n in range(500)]
    assert table["cost"] == [policy.classify(clinic.as_answers(row).get).cost for row in values]


def test_threads_change_no_byte(cwcf, policy_file, tmp_path, out, monkeypatch):
    monkeypatch.setattr(batches, "batch_rows", lambda policy: 100)
    write(tmp_path / "in.csv", [*map(clinic.as_cells, clinic.make_rows(900, seed=4).values)])
    written = set()
    for cores in (1, 4):
        monkeypatch.setattr(pyarrow, "cpu_count", lambda cores=cores: cores)
        assert cwcf("predict", policy_file, tmp_path / "in.csv", "--out", out)[0] == 0
        written.add(out.read_bytes())
    assert len(written) == 1


def test_a_withheld_feature_needs_no_column(cwcf, policy_file, tmp_path, out):
    (tmp_path / "in.csv").write_text("age,fever,iron\n30,yes,20\n")
    command = ("predict", policy_file, tmp_path / "in.csv", "--out", out)
    status, _, notes = cwcf(*command)
    assert status == 1 and "glucose" in notes
    assert cwcf(*command, "--withhold", "glucose,scan")[0] == 0
    assert read(out)[0]["cost"] == "9"
    assert cwcf(*command, "--withhold", "glucose,scan", "--hard-budget", 8)[0] == 0
    assert read(out)[0]["cost"] == "1"


def test_blanks_as_not_bought_yet(cwcf, policy_file, tmp_path, out):
    (tmp_path / "in.csv").write_text(
        "age,fever,glucose,iron,size,shade\n"
        ",yes,,,,\n30,,,,,\n30,no,,,,\n30,yes,8,,,\n30,yes,8,NA,,\n30,yes,8,20,NA,NA\n"
    )
    options = ("--out", out, "--next", "--no-result", "NA")
    assert (
        "2 decided, 4 with an order"
        in cwcf("predict", policy_file, tmp_path / "in.csv", *options)[1]
    )
    assert [(r["next"], r["next_cost"], r["label"], r["cost"]) for r in read(out)] == [
        ("age", "0", "", "1"),
        ("fever", "1", "", "0"),
        ("", "", "healthy", "1"),
        ("iron", "1", "", "11"),
        ("scan", "50", "", "12"),
        ("", "", "healthy", "12"),
    ]


def test_an_absent_column_is_not_bought_yet(cwcf, policy_file, tmp_path, out):
    (tmp_path / "in.csv").write_text("Age,fever\n30,yes\n")
    command = ("predict", policy_file, tmp_path / "in.csv", "--out", out, "--next")
    assert "no column 'glucose', 'iron'" in cwcf(*command, "--no-result", "NA")[2]
    assert read(out)[0]["next"] == "glucose"
    (tmp_path / "in.csv").write_text("some,other\n30,40\n")
    assert cwcf(*command)[0] == 1


def test_following_the_orders_ends_at_the_same_decisions(cwcf, policy, policy_file, tmp_path, out):
    values = clinic.make_rows(40, seed=6).values
    sheet = [{**dict.fromkeys(clinic.as_cells(row), ""), "n": 1} for row in values]
    options = ("--out", out, "--next", "--no-result", "?", "--hard-budget", 61)
    for _ in range(len(policy.prices) + 1):
        write(tmp_path / "sheet.csv", sheet)
        assert cwcf("predict", policy_file, tmp_path / "sheet.csv", *options)[0] == 0
        for cells, order, row in zip(sheet, read(out), values, strict=True):
            for column in policy.columns.get(order["next"], ()):
                cell = clinic.as_cells(row)[column]
                cells[column] = "?" if cell is None else cell
    expected = [policy.classify(clinic.as_answers(row).get, hard_budget=61) for row in values]
    assert [(r["label"], float(r["cost"])) for r in read(out)] == [
        (d.label, d.cost) for d in expected
    ]


def test_a_spreadsheet_runs_nothing(cwcf, tmp_path, out):
    clinic.make_policy(classes=("=SUM(A1)", "@ill"), rows=20).save(tmp_path / "policy")
    text = PATIENTS.replace("patient", "+id").replace("007", "=1+1").replace("008", "-8")
    (tmp_path / "in.csv").write_text(text)
    cwcf("predict", tmp_path / "policy", tmp_path / "in.csv", "--out", out, "--id", "+id")
    assert [(r["'+id"], r["label"]) for r in read(out)[:2]] == [
        ("'=1+1", "'@ill"),
        ("-8", "'=SUM(A1)"),
    ]


def test_the_input_is_safe_however_it_is_named(cwcf, policy_file, patients, tmp_path):
    assert "overwrite" in cwcf("predict", policy_file, patients.as_uri(), "--out", patients)[2]
    assert "part of" in cwcf("predict", policy_file, tmp_path, "--out", tmp_path / "0.parquet")[2]


def test_a_failure_overwrites_nothing(cwcf, policy_file, patients, out, monkeypatch):
    monkeypatch.setattr(batches, "batch_rows", lambda policy: 2)
    patients.write_text(PATIENTS + "dark;3;011;plenty;7;yes;30\n")
    out.write_text("label,probability_ill,cost,bought,flags\nill,1,0,,\n")
    before = {path: path.read_bytes() for path in out.parent.iterdir()}
    for options, message in [
        (("--out", out), "plenty"),
        (("--out", patients), "would overwrite"),
        (("--out", policy_file), "must be a local file"),
        (("--out", out, "--id", "patent"), "patent"),
        (("--out", out, "--withhold", "irn"), "Did you mean 'iron'"),
        (("--out", out, "--no-result", "NA"), "goes with --next"),
    ]:
        status, _, notes = cwcf("predict", policy_file, patients, *options)
        assert status == 1 and message in notes.splitlines()[-1]
    assert {path: path.read_bytes() for path in out.parent.iterdir()} == before
