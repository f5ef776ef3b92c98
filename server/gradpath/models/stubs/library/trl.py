"""TRL's trainers, as base classes. They call what the program overrides, under its name in any release."""

import copy
from collections import defaultdict
from contextlib import nullcontext

from transformers import AutoModelForCausalLM, Trainer

from gradpath.intrinsics import data, defines, is_known, tensor, unknown


def selective_log_softmax(logits, index):
    return logits.log_softmax(-1).gather(-1, index.unsqueeze(-1)).squeeze(-1)


def entropy_from_logits(logits, *args, **options):
    return tensor(tensor(logits), saves=True)


def profiling_decorator(function):
    return function


def profiling_context(trainer, name):
    return nullcontext()


def unwrap_model_for_generation(model, *args, **options):
    return nullcontext(model)


def create_reference_model(model, *args, **options):
    return copy.deepcopy(model).requires_grad_(False).eval()


def _loaded(model):
    is_name = model is None or (is_known(model) and isinstance(model, str))
    return AutoModelForCausalLM.from_pretrained(model) if is_name else model


class SFTTrainer(Trainer):
    def __init__(self, model=None, *args, peft_config=None, **options):
        model = _loaded(model)
        if peft_config is not None:
            from peft import get_peft_model

            model = get_peft_model(model, peft_config)
        super().__init__(model, **options)
        self._metrics = {"train": defaultdict(list), "eval": defaultdict(list)}

    def log(self, *args, **options):
        for metrics in self._metrics.values():
            metrics.clear()

    def __getattr__(self, name):
        return unknown(f"`{name}` of TRL's trainers is not modelled")


class RewardTrainer(SFTTrainer):
    pass


class _WithReference(SFTTrainer):
    def __init__(self, model=None, *args, ref_model=None, **options):
        super().__init__(model, **options)
        self.beta, self.temperature = data(), data()
        if ref_model is not None:
            self.ref_model = _loaded(ref_model).eval()
        else:
            self.ref_model = None if defines(self.model, "disable_adapter") else create_reference_model(self.model)

    def null_ref_context(self):
        return self.model.disable_adapter() if self.ref_model is None else nullcontext()

    def _scores(self, model, inputs):
        return tensor(tensor(model(input_ids=inputs).logits), saves=True)


class DPOTrainer(_WithReference):
    def __init__(self, model=None, ref_model=None, *args, **options):
        super().__init__(model, ref_model=ref_model, **options)

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        if defines(self, "get_batch_loss_metrics"):
            return self.get_batch_loss_metrics(model, inputs)[0]
        return self._compute_loss(model, inputs, return_outputs)

    def _compute_loss(self, model, inputs, return_outputs=False):
        scores = self._scores(model, inputs)
        if defines(self, "dpo_loss"):
            return self.dpo_loss(tensor(scores), tensor(scores), tensor(), tensor())[0].mean()
        return scores.mean()


class GRPOTrainer(_WithReference):
    def _prepare_inputs(self, inputs):
        return self._generate_and_score_completions(inputs)

    def _generate_and_score_completions(self, inputs):
        return data()

    def _get_per_token_logps(self, model, input_ids, *args, **options):
        return self._scores(model, input_ids)

    def _get_per_token_logps_and_entropies(self, model, input_ids, *args, **options):
        """How many results it has depends on the release."""
        scores = self._scores(model, input_ids)
        return [scores, *[tensor(scores) for _ in range(data())]]

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return self._compute_loss(model, inputs)

    def _compute_loss(self, model, inputs):
        return self._get_per_token_logps(model, inputs, data(), data()).mean()


KTOTrainer = ORPOTrainer = CPOTrainer = OnlineDPOTrainer = DPOTrainer
RLOOTrainer = GRPOTrainer
