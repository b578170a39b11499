"""The server over a real socket, and the package as pip installs it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import grpc
import pytest
from test_batches import batch_of, remember

import weir
from weir._server import start
from weir.function.v1 import function_pb2 as pb


@pytest.fixture(scope="module")
def call():
    # A socket's path is short, and pytest's own folders can be too deep.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        address = f"unix:{folder}/socket"
        server = start([remember], address, threads=1)
        with grpc.insecure_channel(address) as channel:
            yield channel.unary_unary(
                "/weir.function.v1.Function/Process", pb.Batch.SerializeToString, pb.Reply.FromString
            )
        server.stop(None).wait()


def test_a_failure_names_the_exception_and_its_line(call):
    reply = call(batch_of([("a", "raise")], handler="remember", stream_time=0))
    assert reply.failures[0].message.startswith("ValueError: told to (test_batches.py:")


def test_a_batch_may_be_larger_than_grpc_takes_by_default(call):
    assert call(batch_of([("k" * (5 << 20), "x")], handler="remember")).handled == 1


@pytest.mark.parametrize(
    ("handler", "value", "code", "message"),
    [
        ("other", "x", grpc.StatusCode.NOT_FOUND, "it has no handler 'other', only remember"),
        ("remember", "retry", grpc.StatusCode.UNAVAILABLE, "Retry: not now"),
        ("remember", "5", grpc.StatusCode.FAILED_PRECONDITION, "the step has no timers"),
    ],
)
def test_what_is_no_records_fault_fails_the_call(call, handler, value, code, message):
    with pytest.raises(grpc.RpcError) as raised:
        call(batch_of([("a", value)], handler=handler))
    assert raised.value.code() == code
    assert raised.value.details().startswith(message)


@pytest.mark.parametrize(
    ("handlers", "message"),
    [([], "at least one"), ([print], "@weir.handler"), ([remember, weir.Handler("remember", print)], "two")],
)
def test_wrong_handlers_are_refused_before_it_listens(handlers, message):
    with pytest.raises((TypeError, ValueError), match=message):
        start(handlers, "127.0.0.1:0", threads=1)


def test_pip_installs_it_from_the_checkout_with_its_types(tmp_path):
    sdk = Path(__file__).parents[1]
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    # The dry run checks that the versions under test satisfy the package's requirements.
    subprocess.run([*pip, "--dry-run", sdk], check=True)
    subprocess.run([*pip, "--no-deps", "--target", tmp_path, sdk], check=True)
    program = "import weir.testing; print(weir.__file__)"
    found = subprocess.check_output([sys.executable, "-c", program], env={"PYTHONPATH": str(tmp_path)})
    assert found.decode().strip() == str(tmp_path / "weir/__init__.py")
    assert (tmp_path / "weir/py.typed").exists()
