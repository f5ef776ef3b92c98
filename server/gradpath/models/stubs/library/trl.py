"""TRL's trainers, as base classes. A `compute_loss` or `training_step` of the program's is called as `Trainer` does."""

import copy

from transformers import AutoModelForCausalLM, Trainer

from gradpath.intrinsics import data, is_known, unknown


class SFTTrainer(Trainer):
    def __init__(self, model=None, *args, peft_config=None, **options):
        if is_known(model) and isinstance(model, str):
            model = AutoModelForCausalLM.from_pretrained(model)
        if peft_config is not None:
            from peft import get_peft_model

            model = get_peft_model(model, peft_config)
        super().__init__(model, **options)

    def __getattr__(self, name):
        return unknown(f"`{name}` of TRL's trainers is not modelled", self.model)


class _WithReference(SFTTrainer):
    def __init__(self, model=None, *args, ref_model=None, **options):
        super().__init__(model, **options)
        self.ref_model, self.beta = copy.deepcopy(self.model).eval() if ref_model is None else ref_model, data()

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        """The real one calls methods that a subclass may override, and that differ between releases."""
        return (
            unknown("the loss of TRL's trainers is not modelled", model) if _is_extended(self) else model(inputs).loss
        )


def _is_extended(trainer):
    return type(trainer) is not _WithReference


RewardTrainer = SFTTrainer
DPOTrainer = GRPOTrainer = KTOTrainer = ORPOTrainer = CPOTrainer = RLOOTrainer = OnlineDPOTrainer = _WithReference
