#!/usr/bin/env bash
# Runs the Dockerfile's RUN lines in a new environment that starts from the versions in Ray's image,
# and then checks it. It needs Python 3.11 and no Docker:
#   tests/set_ups/image.sh /tmp/cwcf-image
set -euo pipefail
environment=$(realpath -m "${1:?Name a new folder for the environment.}")
cd "$(dirname "$0")/../.."
python3 -m venv "$environment"
export PATH="$environment/bin:$PATH"

# Those that meet our pins, from python/deplocks/base_deps/ in Ray's repository.
pip install --quiet boto3==1.29.7 botocore==1.32.7 s3transfer==0.8.0 'urllib3<2' \
  cryptography==44.0.3 pyOpenSSL==25.1.0 cffi==1.16.0 python-dateutil==2.8.2 requests==2.32.5 \
  google-api-python-client==2.111.0 google-api-core==2.24.2 google-auth==2.23.4 protobuf==4.25.8 \
  pyparsing==3.1.1 adlfs==2023.8.0 fsspec==2023.12.1 aiohttp==3.11.16 psutil==5.9.6

dockerfile=$(cat clusters/kuberay/Dockerfile)
mkdir "$environment/cwcf-ray"
# shellcheck disable=SC2046
cp -r $(sed -n 's/^!//p' clusters/kuberay/Dockerfile.dockerignore) "$environment/cwcf-ray"
cd "$environment/cwcf-ray"
bash -euxc "$(sed -n 's/^RUN //p' <<<"$dockerfile")"

pip check
# What `ray up` runs on the head.
python -c "import ray.autoscaler._private.aws.node_provider, ray.autoscaler._private.gcp.node_provider"
python jobs/check_cluster.py --address local --out "$environment/runs"
python jobs/train_teacher.py --address local --steps 2048 --sizes weak --out "$environment/runs/teacher"
