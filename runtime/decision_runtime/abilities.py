"""What a loaded model can be asked, which decides where a request goes."""

from typing import Literal

from decision_runtime.engine.running import Engine
from decision_runtime.job import Decider
from decision_runtime.model import LoadedModel

Ability = Literal["chat", "chat with images", "decision with images"]


class ServedModel(LoadedModel):
    def __init__(self, engine: Engine, decider: Decider) -> None:
        super().__init__(engine, decider)
        settings, is_trained = engine.setup.settings, engine.setup.file.classifier is not None
        able: dict[Ability, bool] = {
            "chat": decider.chats,
            "chat with images": decider.chats and settings.mmproj_path is not None,
            "decision with images": decider.reads_images,
        }
        self.abilities = {ability for ability, has in able.items() if has}
        self.knows_every_question = not is_trained
        calibration = settings.calibration
        self.flags_answers = is_trained or bool(calibration and calibration.has_threshold)
