"""A stream, a batch, a refusal and a sensor with a verdict, against a running `exceed serve`.

pip install -r examples/python/requirements.txt
python examples/python/client.py [HOST:PORT]
"""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import grpc
from google.rpc import error_details_pb2
from grpc_status import rpc_status

SERIES = "example/python"
TIMED_SERIES = "example-python/PM10/1h"


def load_api(name: str) -> tuple[Any, Any]:
    """Compiles a proto file on the fly. A larger program would generate its stubs once."""
    messages, services = grpc.protos_and_services(f"exceed/v1/{name}.proto")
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


def timed_requests(api: Any) -> Iterator[Any]:
    """40 days of made-up hourly readings. After a failure it is safe to send them all again."""
    hour, new_year = timedelta(hours=1), datetime(2024, 1, 1, tzinfo=UTC)
    metadata = api.Metadata(station="example-python", pollutant="PM10", unit="ug/m3", step=hour)
    yield api.IngestRequest(series=[api.DeclaredSeries(name=TIMED_SERIES, metadata=metadata)])
    for day in range(40):
        yield api.IngestRequest(
            values=api.Values(text=[str(45 + number) for number in range(24)]),
            series_indexes=[0] * 24,
            times=api.Times(first=new_year + timedelta(days=day), unit=hour),
        )


def print_verdict(channel: Any) -> None:
    api, services = load_api("assessment")
    request = api.AssessRequest(
        series=api.Selection(names=[TIMED_SERIES]), norms=[api.NormChoice(name="eu-2008")]
    )
    for response in services.AssessmentServiceStub(channel).Assess(request):
        found, rule = response.assessment, response.assessment.rule
        if rule.period == api.PERIOD_DAY:
            days = f"{found.exceedance_count} days above {rule.limit}, {rule.allowed_count} allowed"
            print(f"{found.year}: {days}: {api.Verdict.Name(found.verdict)}")


def main() -> None:
    sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
    api, services = load_api("exceed")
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

        for ack in stub.Ingest(timed_requests(api)):
            for refused in ack.refused:
                print(f"refused: {refused.series} at {refused.time.ToJsonString()}")
        print_verdict(channel)


if __name__ == "__main__":
    main()
