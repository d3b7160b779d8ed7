"""Checks the dashboard and alert queries against the metrics of a real server."""

import json
import re
from pathlib import Path

import promql_parser
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

MONITORING_DIRECTORY = Path(__file__).parents[2] / "docker/monitoring"
RULES = yaml.safe_load((MONITORING_DIRECTORY / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((MONITORING_DIRECTORY / "dashboard.json").read_text())["panels"]
QUERIES = [(rule["expr"], rule["annotations"]["summary"]) for rule in RULES] + [
    (target["expr"], target["legendFormat"]) for panel in PANELS for target in panel["targets"]
]
TARGET_LABELS = {"job": "gemzsl", "instance": "127.0.0.1:8000"}


@pytest.fixture(scope="module")
def series(_server, image_bytes):
    """Return the name and labels of each series, including the labels that Prometheus adds."""
    _server.post("/classify", content=image_bytes).raise_for_status()
    families = text_string_to_metric_families(_server.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return [
        ("up", TARGET_LABELS),
        *((sample.name, sample.labels | TARGET_LABELS) for sample in samples),
    ]


def find_nodes(query, node_type):
    nodes = []
    expanded_query = query.replace("$__rate_interval", "1m").replace("$instance", ".*")
    promql_parser.walk(promql_parser.parse(expanded_query), lambda node: nodes.append(node))
    nodes += [node.vector_selector for node in nodes if hasattr(node, "vector_selector")]
    return [node for node in nodes if isinstance(node, node_type)]


@pytest.mark.parametrize(("query", "legend"), QUERIES, ids=range(len(QUERIES)))
def test_query_uses_existing_metrics_labels_and_values(series, query, legend):
    labels = set()
    for selector in find_nodes(query, promql_parser.VectorSelector):
        label_sets = [label_set for name, label_set in series if name == selector.name]
        assert label_sets, selector.name
        labels |= label_sets[0].keys()
        for matcher in selector.matchers.matchers:
            for value in matcher.value.split("|"):
                assert any(
                    re.fullmatch(value, label_set[matcher.name]) for label_set in label_sets
                ), value
    assert labels
    for aggregate in find_nodes(query, promql_parser.AggregateExpr):
        assert set(aggregate.modifier.labels if aggregate.modifier else ()) <= labels
    assert set(re.findall(r"{{(?: \$labels\.)?(\w+) ?}}", legend)) <= labels


def test_dashboard_shows_every_metric(series):
    def get_family_name(name):
        return re.sub(r"_(total|bucket|sum|count|created)$", "", name)

    queries = (target["expr"] for panel in PANELS for target in panel["targets"])
    dashboard_metrics = {
        get_family_name(selector.name)
        for query in queries
        for selector in find_nodes(query, promql_parser.VectorSelector)
    }
    assert {
        get_family_name(name) for name, _ in series if name.startswith("gemzsl")
    } <= dashboard_metrics
