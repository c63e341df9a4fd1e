"""Writes to a server with InfluxData's clients for InfluxDB 2 and 1: URL CA_FILE TOKEN."""

import sys
from urllib.parse import urlsplit

import influxdb
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

url, ca_file, token = sys.argv[1:]
SECONDS = 1_709_251_200

with InfluxDBClient(url, token, org="any", ssl_ca_cert=ca_file, enable_gzip=True) as client:
    assert client.ping() and client.version()
    writer = client.write_api(SYNCHRONOUS)
    point = Point("air").tag("room", "Old Town, 2").time(SECONDS, "s")
    point.field("pm10", 0.1 + 0.2).field("n", 7).field("note", 'a "b"\nair v=1').field("on", True)
    writer.write("any", record=point)
    try:
        writer.write("any", record=[f"air good=1 {SECONDS}", "air bad="], write_precision="s")
        sys.exit("a bad line was taken")
    except ApiException as error:
        assert error.status == 400 and "line 2" in error.message, error

address = urlsplit(url)
old = influxdb.InfluxDBClient(
    address.hostname, address.port, "any", token, "any", ssl=True, verify_ssl=ca_file
)
old.ping()
old.create_database("any")
old.write_points([{"measurement": "air", "fields": {"pm2_5": 12.5}, "time": SECONDS}], "s")
