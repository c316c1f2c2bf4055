import pytest

from envprobe.facts.host import UNLIMITED
from envprobe.launch.command import launch_from_text

GIB = 2**30


def docker(options="", image="vllm/vllm-openai:v0.12.0", command="org/m"):
    return launch_from_text(f"docker run {options} {image} {command}", local=False)


@pytest.mark.parametrize(
    ("image", "entry", "packages"),
    [
        ("vllm/vllm-openai:v0.10.1.1", "api_server", {"vllm": "0.10.1.1"}),
        ("docker.io/vllm/vllm-openai:v0.14.0-cu130@sha256:ab", "serve", {"vllm": "0.14.0"}),
        ("vllm/vllm-openai", "serve", {}),
        ("vllm/vllm-openai:latest", "serve", {}),
        ("vllm/vllm-openai:$TAG", "serve", {}),
        ("mirror:5000/vllm/vllm-openai:v0.12.0", "serve", {}),
        ("site/our-vllm:v0.12.0", "serve", {}),
        ("site/other:v0.12.0", None, {}),
    ],
)
def test_only_an_official_tag_names_a_release(image, entry, packages):
    launch = docker(image=image, command="--model org/m")
    assert (launch.entry, launch.container.packages) == (entry, packages)


@pytest.mark.parametrize(
    ("options", "gpus"),
    [
        ("--gpus all", "all"),
        ("--gpus=2", 2),
        ("""--gpus '"device=1,3"'""", ("1", "3")),
        ("--gpus count=4,capabilities=compute", 4),
        ("--runtime nvidia", "all"),
        ("--runtime=nvidia -e NVIDIA_VISIBLE_DEVICES=2", ("2",)),
        ("--device nvidia.com/gpu=0 --device nvidia.com/gpu=1", ("0", "1")),
        ("--runtime runc", 0),
        ("--gpus device=$G", None),
        ("", None),
    ],
)
def test_gpus(options, gpus):
    assert docker(options).container.gpus == gpus


@pytest.mark.parametrize(
    ("options", "shm", "shared"),
    [
        ("-dit --rm", 64 * 2**20, False),
        ("--shm-size 1.5g", 1.5 * GIB, False),
        ("--shm-size=1g --ipc host", None, True),
        ("-v /dev/shm:/dev/shm", None, True),
        ("--ipc container:other", None, False),
        ("$MORE --gpus all", None, False),
    ],
)
def test_shared_memory(options, shm, shared):
    container = docker(options).container
    assert (container.shm_bytes, container.shares_host_shm) == (shm, shared)


def test_variables_limits_and_mounts(write, folder):
    write("conf/c.yaml", "model: /models/m")
    write("vars", "VLLM_A=1\n# B=2\n")
    launch = docker(
        "--name chat --env-file vars -e C=3 -e HF_TOKEN -m 8g --ulimit memlock=-1:-1 -v ./conf:/conf:ro -v cache:/c"
        " --mount type=bind,source=/data,target=/models",
        command="--config /conf/c.yaml",
    )
    assert (launch.name, launch.model, launch.inherits_env) == ("chat", "/models/m", False)
    assert launch.env == {"VLLM_A": "1", "C": "3", "HF_TOKEN": None}
    assert launch.container.mounts == {"/conf": f"{folder}/conf", "/models": "/data"}
    assert (launch.container.ram_limit_bytes, launch.container.memlock_bytes) == (8 * GIB, UNLIMITED)
    assert launch.words[: launch.container.options_at] == ("docker", "run")


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("--entrypoint vllm i serve m", "--entrypoint vllm i serve m"),
        ("--entrypoint '' i vllm serve m", "--entrypoint '' i vllm serve m"),
        ("--entrypoint=/bin/bash i -c 'pip list && vllm serve m'", "--entrypoint=env i vllm serve m"),
        ("i bash -c 'VLLM_A=1 vllm serve m'", "i env VLLM_A=1 vllm serve m"),
    ],
)
def test_entrypoints(typed, printed):
    launch = launch_from_text(f"sudo podman run {typed}", local=False)
    assert (launch.command, launch.arguments) == (f"sudo podman run {printed}", ("m",))
    assert launch_from_text(launch.command, local=False) == launch


def test_compose(launches, write, folder):
    write("site/.env", "TAG=v0.12.0\nexport TP='2' # GPUs\n")
    write("site/more.env", 'NCCL_DEBUG="INFO"\nDATABASE=x\n')
    first, second = launches(
        """
        x-base: &base
          image: vllm/vllm-openai:${TAG}
          shm_size: 2gb
        services:
          proxy: {image: nginx}
          chat:
            <<: *base
            command: >
              ${MODEL:-org/m} -tp $TP
              --x '{"a": "$$b"}' --port ${PORT:?set it}
            env_file: more.env
            environment: {VLLM_A: 1, HF_TOKEN: }
            volumes: ["./models:/models", {type: bind, source: /a, target: /b}]
            deploy:
              resources:
                limits: {memory: 4G}
                reservations: {devices: [{driver: nvidia, device_ids: ["2", "3"], capabilities: [gpu]}]}
          other:
            image: lmsysorg/sglang:v0.5.1.post2-cu126
            entrypoint: python3 -m sglang.launch_server
            command: [--model-path, org/s]
            ipc: host
            gpus: all
        """,
        "site/compose.yaml",
    )
    assert (first.name, first.origin) == ("chat", "site/compose.yaml:8")
    assert first.arguments == ("org/m", "-tp", "2", "--x", '{"a": "$b"}', "--port", '"$PORT"')
    assert first.env == {"NCCL_DEBUG": "INFO", "DATABASE": "x", "VLLM_A": "1", "HF_TOKEN": None}
    box = first.container
    assert (box.packages, box.gpus, box.shm_bytes, box.ram_limit_bytes) == (
        {"vllm": "0.12.0"},
        ("2", "3"),
        2 * GIB,
        4 * GIB,
    )
    assert box.mounts == {"/models": f"{folder}/site/models", "/b": "/a"}
    box = second.container
    assert (second.model, box.packages, box.gpus, box.shares_host_shm) == (
        "org/s",
        {"sglang": "0.5.1.post2"},
        "all",
        True,
    )


POD = "{containers: [{image: 'vllm/vllm-openai:v0.12.0', args: [org/m]}]}"


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Pod", POD),
        *((kind, f"{{template: {{spec: {POD} }} }}") for kind in ("Deployment", "StatefulSet", "Job", "DaemonSet")),
        ("CronJob", f"{{jobTemplate: {{spec: {{template: {{spec: {POD} }} }} }} }}"),
    ],
)
def test_kubernetes_kinds(launches, kind, spec):
    (launch,) = launches(f"kind: Service\n---\n---\nkind: {kind}\nmetadata: {{name: chat}}\nspec: {spec}", "k")
    assert (launch.name, launch.origin, launch.command) == ("chat", "k:6", "vllm serve org/m")
    assert (launch.container.shm_bytes, launch.container.gpus) == (64 * 2**20, None)


def test_kubernetes_variables_limits_and_config_maps(launches):
    (launch,) = launches("""
        kind: ConfigMap
        metadata: {name: settings}
        data: {c.yaml: "model: org/m"}
        ---
        kind: Pod
        spec:
          volumes:
          - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
          - {name: conf, configMap: {name: settings}}
          containers:
          - image: vllm/vllm-openai:v0.12.0
            command: [/bin/sh, -c]
            args: ["vllm serve --config /conf/c.yaml -tp $(TP) --port $(PORT) --seed $TP"]
            env:
            - {name: TP, value: "2"}
            - {name: PORT, valueFrom: {configMapKeyRef: {name: other, key: port}}}
            resources: {limits: {nvidia.com/gpu: "2", memory: 20G}}
            volumeMounts: [{name: shm, mountPath: /dev/shm}, {name: conf, mountPath: /conf}]
    """)
    assert launch.command == 'vllm serve --config /conf/c.yaml -tp 2 --port "$PORT" --seed 2'
    assert (launch.model, launch.env) == ("org/m", {"TP": "2", "PORT": None})
    box = launch.container
    assert (box.gpus, box.shm_bytes, box.ram_limit_bytes) == (2, 2 * GIB, 20 * 10**9)


def test_leader_worker_set_is_one_nodes_share(launches):
    (launch,) = launches("""
        kind: LeaderWorkerSet
        metadata: {name: big}
        spec:
          leaderWorkerTemplate:
            size: 2
            leaderTemplate:
              spec:
                containers:
                - image: vllm/vllm-openai:v0.12.0
                  command: [sh, -c, "ray start --head; vllm serve org/m -tp 8 -pp $(LWS_GROUP_SIZE)"]
                  resources: {limits: {nvidia.com/gpu: 8}}
            workerTemplate:
              spec: {containers: [{image: "vllm/vllm-openai:v0.12.0", command: [ray, start, --block]}]}
    """)
    assert (launch.nodes, launch.container.gpus, launch.arguments[-1]) == (2, 8, "2")


@pytest.mark.parametrize(("install", "packages"), [("-U transformers", {}), ("vllm[audio]", {"vllm": "0.12.0"})])
def test_an_install_at_start_up_can_make_the_release_unknown(install, packages):
    launch = docker("--entrypoint sh", command=f"-c 'pip install {install} && vllm serve m'")
    assert launch.container.packages == packages


def test_compose_text_does_not_become_shell_code(launches):
    (launch,) = launches("services: {a: {image: vllm/vllm-openai, command: ['m${A:-$(touch x)}', '${A#`touch x`}']}}")
    assert launch.spelled_words[2] == "'m$(touch x)'"
    assert launch.words[3] == "'${A#`touch x`}'"
