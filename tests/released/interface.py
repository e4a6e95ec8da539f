"""The names, parameters, flags and settings that the user docs of 37f562f show, and no others."""

_LIMITS = "known=..., unavailable=..., hard_budget=..."
_ESTIMATOR = (
    "costs=..., *, lam=..., mean_budget=..., hard_budget=..., max_rounds=..., max_latency=..., "
    "model=..., may_fail=..., effort=1, device='cpu', random_state=0, settings=..."
)
_FIT = "X, y, sample_weight=None, groups=None"
_SERVICE = "policy, *, unavailable=(), hard_budget=None, max_bytes=1_000_000"

# Each call's parameters. A default of `...` is one that the docs don't give.
CALLS = {
    "CostlyFeatureClassifier": (
        f"{_ESTIMATOR}, class_weight=..., min_recall=..., refer_cost=..., recipe='fast'"
    ),
    "CostlyFeatureClassifier.fit": _FIT,
    "CostlyFeatureClassifier.predict": "X",
    "CostlyFeatureClassifier.predict_proba": "X",
    "CostlyFeatureClassifier.decide": "X",
    "CostlyFeatureRegressor": f"{_ESTIMATOR}, coverage=0.9",
    "CostlyFeatureRegressor.fit": _FIT,
    "CostlyFeatureRegressor.predict": "X",
    "CostlyFeatureRegressor.predict_interval": "X",
    "CostlyFeatureRegressor.decide": "X",
    "sweep": "data=None, *, labels=None, config=None, quiet=False, **settings",
    "open_sweep": "folder",
    "reprice": "run, *, costs, out, data=None, labels=None, lambdas=None, mean_budgets=None",
    "SweepResult.policy": "*, lam=None, mean_budget=None",
    "SweepResult.result_grid": "*, lam=None",
    "SweepResult.result_grids": "",
    "SweepResult.add_agent": "name, act, env, *, seed=0",
    "make_environment": "data='digits', *, lam=0.01, split='train', **settings",
    "ray_session": "address=None",
    "PaperRecipe.network": "inputs, features, classes, settings",
    "PaperRecipe.loss": "online, target, batch, settings",
    "Policy.load": "source, *, lam=None, mean_budget=None, recipe=None",
    "Policy.save": "path",
    "Policy.classify": f"fetch, *, by_round=False, {_LIMITS}",
    "Policy.classify_async": f"fetch, *, by_round=False, {_LIMITS}",
    "Policy.explain": f"fetch, *, by_round=False, {_LIMITS}",
    "Policy.start": f"*, {_LIMITS}",
    "Policy.resume": "text",
    "Policy.classify_batch": f"fetch, count, *, by_round=False, {_LIMITS}",
    "Case.price": "feature",
    "Case.give": "feature, value, *, free=False",
    "Case.skip": "feature",
    "Case.run": "fetch, *, by_round=False",
    "Case.run_async": "fetch, *, by_round=False",
    "Case.explain": "",
    "Case.decision": "",
    "Case.to_json": "",
    "make_app": _SERVICE,
    "make_deployment": "policy, **options",
    "gate": "teacher=..., **settings",
    "TorchTeacher": (
        "module, *, outputs=..., greedy=..., preprocess=..., memory=..., environment=..., "
        "multiplications=..., onnx=..."
    ),
    "load_teacher": "source",
    "load_gated": "path, teacher, *, cap=..., onnx=...",
    "Atari": (
        "game, *, picture=..., stack=..., hold=..., merge=..., idle=..., opening=..., sticky=..."
    ),
}

# The other members of each name.
MEMBERS = {
    "SweepResult": "table rows headline warnings subgroups folder",
    "PaperRecipe": "name version Settings",
    "Policy": "classes prices columns source facts.method facts.lam facts.mean_budget facts.seed "
    "facts.validation.rows facts.validation.accuracy facts.validation.error facts.validation.cost",
    "Case": "next_feature next_features",
    "Decision": "label probabilities interval bought cost flags referred rounds latency",
    "Decisions": "labels probabilities classes intervals costs bought flags referred "
    "rounds latencies",
    "Explanation": "given start steps stop reason passed_over decision",
    "FetchError": "feature answer progress.run",
    "CwcfError": "",
    "UNAVAILABLE": "",
}

# Each command's flags. Those that end in `=` take a value.
_FILE = (
    "--sheet= --delimiter= --decimal= --encoding= --header --no-header --skip-rows= --units-row "
    "--no-units-row"
)
_PROBLEM = (
    f"{_FILE} --data= --label= --task= --coverage= --costs= --split-column= --validation-data= "
    "--test-data= --group-column= --time-column= --subgroup= --validation-share= --test-share= "
    "--split-seed= --class-weights= --weight-column= --mistakes= --same-unit --hard-budget= "
    "--max-rounds= --max-latency= --min-recall= --recall-confidence= --positive= --refer-cost= "
    "--ignore= --numeric= --categorical= --missing= --not-missing= --unavailable= --stray-text= "
    "--merge-labels --date-format= --source="
)
_POLICY = "--lambda= --mean-budget= --hard-budget= --withhold="
_RUN = "--out= --config= --set= --address= --cpus= --gpus="
FLAGS = {
    "sweep": f"{_PROBLEM} {_RUN} --recipe= --lambdas= --mean-budgets= --seeds= --effort= --model= "
    "--may-fail= --preset= --baselines= --baseline-seconds= --protocol-questions= --folds= "
    "--repeats= --vary= --search= --samples= --shards= --checkpoint-seconds=",
    "inspect": f"{_PROBLEM} --json",
    "predict": f"{_POLICY} {_FILE} --recipe= --out= --id= --next --no-result= --address=",
    "evaluate": f"{_POLICY} {_FILE} --recipe= --label= --weight-column= --where= --subgroup= "
    "--json --address=",
    "ask": f"{_POLICY} --recipe= --known= --case= --why",
    "serve": f"{_POLICY} --recipe= --port= --host= --max-bytes=",
    "report": "",
    "export": f"{_POLICY} --out=",
    "reprice": "--costs= --out= --data= --lambdas= --mean-budgets=",
    "gate": f"{_RUN} --teacher= --teacher-arg= --env= --methods= --budgets= --seeds= --cap "
    "--rounds= --cheap= --weak= --lambda= --mean-budget= --label= --split-column= --data=",
    "teacher": f"{_RUN} --env=",
    "head": "--stop --port= --cpus=",
    "check": "--out= --address= --wait=",
}

# What `--set` takes, each with a value that will do. A sweep's are in the stored runs' settings.
GATE_SETTINGS = (
    "training.demonstration_steps=100 training.updates=1 training.learning_rate=0.002 "
    "training.cheap_width=4 training.temperature=1 training.prefer_greedy=false "
    "training.episodes=2 training.calibration_episodes=2 training.max_steps=1 "
    "training.timing_batch=1"
)
TEACHER_SETTINGS = "weak_width=8 discount=0.99 entropy_bonus=0.01 learning_rate=0.001 max_steps=1"
