"""Each private detail of the Runtime client that the adapter or the double relies on.

A failure names the detail that a new release of the client has changed.
"""

import ast
import inspect
import pkgutil
import tomllib
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import pytest
import qiskit_ibm_runtime
from packaging.requirements import Requirement
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import Batch, Sampler, Session

import qgraph_qiskit as qg

PACKAGE = Path(qg.__file__).parent
ADAPTER = PACKAGE / "execution/backends/ibm/client.py"

FUNCTIONS = {
    "api.client:RuntimeClient.job_get": ["job_id", "exclude_params"],
    "api.client:RuntimeClient.jobs_get": [
        "limit",
        "skip",
        "job_tags",
        "descending",
        "include_mocks",
    ],
    "api.client:RuntimeClient.job_cancel": ["job_id"],
    "api.client:RuntimeClient.job_metadata": ["job_id"],
    "api.client:RuntimeClient.session_details": ["session_id"],
    "api.client:RuntimeClient.close_session": ["session_id"],
    "api.client:RuntimeClient.list_backends": ["include_mocks"],
    "api.client:RuntimeClient.backend_properties": ["backend_name", "calibration_id"],
    "qiskit_runtime_service:QiskitRuntimeService._create_new_cloud_api_client": ["instance"],
    "qiskit_runtime_service:QiskitRuntimeService._get_api_client": ["instance"],
    "qiskit_runtime_service:QiskitRuntimeService._discover_account": [],
    "runtime_job_v2:RuntimeJobV2": ["backend", "api_client", "job_id", "program_id", "service"],
    "session:Session": ["backend", "max_time", "create_new"],
    "accounts:Account.list_instances": [],
    "base_primitive:BasePrimitiveV2": [],
    "executor.calculate_twirling_shots:calculate_twirling_shots": [
        "pub_shots",
        "num_randomizations",
        "shots_per_randomization",
    ],
    "executor_estimator.prepare:prepare": ["pubs", "options", "precision", "backend"],
    "options.utils:remove_dict_unset_values": [],
    "utils.default_session:get_cm_session": [],
    "fake_provider.executor.broadcast_sample:broadcast_sample": ["samplex", "shape", "rng"],
    "utils.backend_converter:convert_to_target": ["configuration", "properties"],
    "utils.backend_decoder:configuration_from_server_data": ["use_fractional_gates"],
    "utils.backend_decoder:properties_from_server_data": ["use_fractional_gates"],
    "utils.utils:is_isa_circuit": ["circuit", "target"],
}
ATTRIBUTES = [
    "device._instance",
    "device._api_client._session.auth.crn",
    "device._properties",
    "device._target",
    "service._account.instance",
    "service._api_clients",
    "service._backend_instance_groups",
    "session._backend",
    "session._service",
]


@pytest.fixture
def held(double):
    device = double.backend("ibm_manila")
    return SimpleNamespace(service=double, device=device, session=Batch(device))


def circuit():
    flip = QuantumCircuit(1, 1, metadata={"note": "kept"})
    flip.measure(0, 0)
    return flip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_client_has_the_function(name):
    found = pkgutil.resolve_name(f"qiskit_ibm_runtime.{name}")
    used = [each for each in inspect.signature(found).parameters if each in FUNCTIONS[name]]
    assert used == FUNCTIONS[name]


@pytest.mark.parametrize("path", ATTRIBUTES)
def test_the_client_has_the_attribute(held, path):
    owner, _, name = path.rpartition(".")
    assert name in vars(attrgetter(owner)(held))


def test_a_session_that_is_not_created_sends_a_plain_job_without_a_look_up(held):
    before = held.service.api.requests["list_backends"]
    with held.session:
        Sampler(Session(held.device, create_new=False)).run([circuit()])
    assert held.service.history()[0]["session_id"] is None
    assert held.service.api.requests["list_backends"] == before


def test_a_jobs_inputs_carry_the_metadata_of_its_circuits(held):
    program = Sampler(held.device).run([circuit()]).inputs["quantum_program"]
    assert program.passthrough_data["post_processor"]["circuits_metadata"] == [{"note": "kept"}]


def test_the_clients_version_is_bounded_and_installed():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    (wanted,) = (Requirement(d) for d in project["dependencies"] if "qiskit-ibm-runtime" in d)
    assert {bound.operator for bound in wanted.specifier} == {">=", "<"}
    assert version("qiskit-ibm-runtime") in wanted.specifier


def test_no_module_but_the_adapter_and_the_double_imports_the_clients_insides():
    public = {"fake_provider", *dir(qiskit_ibm_runtime)}
    found = [
        (str(path.relative_to(PACKAGE)), node.module)
        for path in PACKAGE.rglob("*.py")
        if path != ADAPTER and PACKAGE / "testing" not in path.parents
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("qiskit_ibm_runtime")
        if node.module != "qiskit_ibm_runtime" or not {a.name for a in node.names} <= public
    ]
    assert found == []
