import pytest

pytestmark = pytest.mark.browser


def test_packing_follows_the_pointer_and_a_click(lab):
    picture = lab.run("kb.show.ime_packing()").hover("matrix", 64 * 5 + 24)
    assert picture.lit("codes") == [2 * (128 + 8 * 5)]
    assert "high nibble of byte 200" in picture.text("notes")
    picture.click("matrix", 40)
    assert "k = 32 to 63" in picture.text("caption")
    assert "int8 records" in picture.set(operand="activations").text("title")


def test_vmadot_steps_and_lights_a_row_and_a_column(lab):
    picture = lab.run("kb.show.ime_vmadot()").step()
    assert picture.text("caption").startswith("vmadot v18, v10, v3")
    picture.hover("after", 6)
    assert (picture.lit("left"), picture.lit("right")) == ([*range(8, 16)], [*range(16, 24)])


def test_a_result_lights_its_bytes_and_one_row_shows_its_waste(lab):
    picture = lab.run("kb.show.ime_tiles()").hover("C", 33)
    assert (len(picture.lit("A bytes")), len(picture.lit("B bytes"))) == (2 * 36, 2 * 18)
    assert "wasted" in picture.set(tile="row 4, columns 0 to 15").text("v16")


def test_zero_point_opens_the_block_that_is_clicked(lab):
    picture = lab.run("kb.show.ime_zero_point()").click("shifts", 48 * 3 + 7)
    assert "Row 3, block 7" in picture.text("levels")
    assert not lab.errors
