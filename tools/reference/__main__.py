from tools.reference import FOLDER, PAGES

for name, generate in PAGES.items():
    (FOLDER / name).write_text(generate(), encoding="utf-8")
