"""A stream, a batch and a refusal, from Python, against a running `exceed serve`.

pip install -r examples/python/requirements.txt
python examples/python/client.py [HOST:PORT]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
from google.rpc import error_details_pb2
from grpc_status import rpc_status

SERIES = "example/python"


def load_api() -> tuple[Any, Any]:
    """Compiles the proto file on the fly. A larger program would generate its stubs once."""
    sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
    messages, services = grpc.protos_and_services("exceed/v1/exceed.proto")
    return messages, services


def sensor_requests(api: Any) -> Iterator[Any]:
    """Each reading names its position, so running this again stores nothing twice."""
    yield api.ObserveRequest(open=api.Open(series=SERIES))
    for position, value in enumerate(["41.5", "50.0", "50.3", "72.25"], start=1):
        yield api.ObserveRequest(measurement=api.Measurement(value=value, position=position))
    yield api.ObserveRequest(query=api.WindowQuery(k=4))


def reason_of(error: Any) -> str:
    """The stable reason of a refusal, and the item at fault."""
    status = rpc_status.from_call(error)
    info = error_details_pb2.ErrorInfo()
    if status is None or not any(detail.Unpack(info) for detail in status.details):
        raise error
    return f"{info.reason} at {info.metadata['field']}[{info.metadata['index']}]"


def main() -> None:
    api, services = load_api()
    with grpc.insecure_channel(sys.argv[1] if sys.argv[1:] else "127.0.0.1:50051") as channel:
        stub = services.ExceedanceServiceStub(channel)

        for response in stub.Observe(sensor_requests(api)):
            if response.HasField("answer"):
                answer = response.answer
                print(f"{answer.count} above the mean {answer.sum}/{answer.present_count}")

        for last in (4, 5):
            query = api.RangeQuery(first_position=1, last_position=last, threshold="50")
            try:
                found = stub.CountAbove(api.CountAboveRequest(series=SERIES, queries=[query]))
                print(f"{found.counts[0]} of {found.present_counts[0]} readings are above 50")
            except grpc.RpcError as error:
                print(f"refused: {reason_of(error)}")


if __name__ == "__main__":
    main()
