"""Generates the pages of docs/reference/ from the code. `make reference` writes them."""

from pathlib import Path

from tools.reference.flags import flags_page
from tools.reference.lists import context_page, models_page, settings_page
from tools.reference.props import props_page

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {
    "context.md": context_page,
    "flags.md": flags_page,
    "models.md": models_page,
    "props.md": props_page,
    "settings.md": settings_page,
}
