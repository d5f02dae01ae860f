import pytest

pytestmark = pytest.mark.browser


def test_the_ladder_steps_the_roofline_is_plotly_and_a_tile_can_be_picked(lab):
    ladder = lab.run(
        "kb.show.speed_ladder(rows=1)", "kb.show.roofline(rows=1)", "kb.show.tile_sweep(rows=1)"
    )
    assert "lane" in ladder.step(2).text("caption")
    assert "simd.fma" in ladder.text("source")

    chart = lab.page.locator(".js-plotly-plot")
    chart.scroll_into_view_if_needed()
    chart.get_by_text("4. register tile").wait_for()
    assert chart.locator(".scatterlayer .point").count() == 7

    tiles = lab.picture(1).click("tiles", 11)
    assert "Tile 8 × 4" in tiles.text("shapes")
    assert "Tile 1 × 2" in tiles.hover("tiles", 1).text("notes")
    assert not lab.errors
