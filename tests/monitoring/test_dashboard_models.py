"""What can be checked of the dashboards without Grafana."""

import json
import re

import pytest

from generate.dashboards.colors import GREY
from tests.support.dashboards import DASHBOARDS

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=list(DASHBOARDS))


def variables(dashboard):
    return {each["name"]: each for each in dashboard["templating"]["list"]}


def found(key, model):
    """Every value of this key, at any depth."""
    if isinstance(model, dict):
        if key in model:
            yield model[key]
        model = list(model.values())
    if isinstance(model, list):
        for each in model:
            yield from found(key, each)


def test_links_name_dashboards_variables_and_labels_that_exist():
    links = [
        (dashboard, panel, url)
        for dashboard in DASHBOARDS.values()
        for panel in dashboard["panels"]
        for url in found("url", panel["fieldConfig"])
    ]
    assert links
    for dashboard, panel, url in links:
        uid, query = re.fullmatch(r"/d/([\w-]+)\?(.*)", url).groups()
        time_range, datasource, *settings = query.split("&")
        assert (time_range, datasource) == ("${__url_time_range}", "${datasource:queryparam}")
        assert "datasource" in variables(dashboard)
        source = "__data.fields" if panel["type"] == "table" else "__field.labels"
        grouped = set(re.findall(r"\w+", re.search(r"by \((.*?)\)", panel["targets"][0]["expr"])[1]))
        for setting in settings:
            variable, label = re.fullmatch(rf"var-(\w+)=\$\{{{source}\.(\w+):percentencode\}}", setting).groups()
            assert variable in variables(DASHBOARDS[uid])
            assert label in grouped


@each_dashboard
def test_the_dashboards_link_to_each_other_by_tag(dashboard):
    (link,) = dashboard["links"]
    assert link["includeVars"] and link["keepTime"]
    assert all(other["tags"] == link["tags"] for other in DASHBOARDS.values())


@each_dashboard
def test_a_variable_is_matched_as_a_pattern_exactly_if_grafana_escapes_it(dashboard):
    used = set(re.findall(r'(=~?)\\"\$(\w+)', json.dumps(dashboard)))
    queried = (each for each in variables(dashboard).values() if each["type"] == "query")
    assert used == {("=~" if each.get("multi") else "=", each["name"]) for each in queried}


@each_dashboard
def test_panels_are_described_and_use_the_chosen_data_source(dashboard):
    assert all(panel["description"] for panel in dashboard["panels"])
    assert {each["uid"] for each in found("datasource", dashboard)} == {"${datasource}"}


@each_dashboard
def test_panels_have_their_own_ids_and_room(dashboard):
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
    squares = [
        (at["x"] + x, at["y"] + y) for at in found("gridPos", dashboard) for x in range(at["w"]) for y in range(at["h"])
    ]
    assert len(set(squares)) == len(squares)
    assert max(x for x, _ in squares) == 23


def test_tables_ask_for_instant_tables():
    tables = [panel for each in DASHBOARDS.values() for panel in each["panels"] if panel["type"] == "table"]
    assert {(each["instant"], each["format"]) for panel in tables for each in panel["targets"]} == {(True, "table")}


def test_missing_values_are_grey():
    assert {steps[0]["color"] for steps in found("steps", DASHBOARDS)} == {GREY}
    assert {result["color"] for result in found("result", DASHBOARDS)} == {GREY}
