# From the repository's root:
#   docker build -f clusters/kuberay/Dockerfile -t REGISTRY/cwcf-ray:0.1.0 .
FROM rayproject/ray:2.61.0-py311-gpu

# Jobs run here, so that `python jobs/sweep_lambda.py` needs no upload.
WORKDIR /home/ray/cwcf-ray
COPY --chown=ray pyproject.toml constraints.txt README.md ./
COPY --chown=ray cwcf_ray cwcf_ray
COPY --chown=ray jobs jobs
RUN pip install --no-cache-dir --constraint constraints.txt .

ENV RAY_USAGE_STATS_ENABLED=0
