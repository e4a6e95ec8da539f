# The image for KubeRay, AWS and GCP. Never built by the project. From the repository's root:
#   docker build --platform linux/amd64 -f clusters/kuberay/Dockerfile -t REGISTRY/cwcf-ray:0.1.0 .
#   docker push REGISTRY/cwcf-ray:0.1.0
# Nodes keep the image that they have for a tag, so give changed code a new tag.
FROM rayproject/ray:2.61.0-py311-gpu

# Jobs run here, so that `python jobs/sweep_lambda.py` needs no upload.
WORKDIR /home/ray/cwcf-ray
COPY --chown=ray pyproject.toml constraints.txt README.md ./
COPY --chown=ray cwcf_ray cwcf_ray
COPY --chown=ray jobs jobs
RUN pip install --no-cache-dir --constraint constraints.txt ".[cloud,optuna]"
# A clash with the image's own libraries stops the build, rather than a launch.
RUN python -c "import boto3, googleapiclient.discovery, lightgbm, ray.rllib.algorithms.ppo"

ENV RAY_USAGE_STATS_ENABLED=0
