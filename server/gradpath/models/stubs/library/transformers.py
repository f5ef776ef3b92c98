"""Transformers. Its networks and their outputs are in `models/frameworks/pretrained.py`."""

from contextlib import nullcontext

import torch
from transformers.modeling_utils import Pretrained

from gradpath.intrinsics import data, defines, is_known, tensor, unknown


def _nothing(*args, **options):
    pass


def _data(*args, **options):
    return data()


class ModelOutput(dict):
    """Its entries are the attributes that are not `None`."""

    def to_tuple(self):
        return tuple(self.values())

    def items(self):
        return [(name, value) for name, value in vars(self).items() if value is not None]

    def keys(self):
        return [name for name, _ in self.items()]

    def values(self):
        return [value for _, value in self.items()]

    def get(self, name, default=None):
        return vars(self)[name] if name in self else default

    def __getitem__(self, key):
        return getattr(self, key) if isinstance(key, str) else self.to_tuple()[key]

    def __setitem__(self, name, value):
        setattr(self, name, value)

    def __contains__(self, name):
        return vars(self).get(name) is not None

    def __iter__(self):
        return iter(self.keys())

    def __len__(self):
        return len(self.items())


class _Output(ModelOutput):
    """Any of the library's own. They all have their first fields in this order."""

    def __init__(self, *values, **fields):
        for name in ("loss", "aux_loss", "logits", "last_hidden_state", "pooler_output"):
            if name in fields:
                setattr(self, name, fields[name])
        for name, value in fields.items():
            setattr(self, name, value)
        self._other = unknown("the fields of this output are not named", values) if values else None

    def __getattr__(self, name):
        return self._other


class PretrainedConfig:
    to_dict = to_json_string = _data
    save_pretrained = _nothing
    from_pretrained = staticmethod(_data)

    def __init__(self, **options):
        self.update(options)

    def update(self, config_dict):
        for name, value in config_dict.items():
            setattr(self, name, value)


PreTrainedConfig = PretrainedConfig


class GenerationMixin:
    generate = _data


class Conv1D(torch.nn.Module):
    def __init__(self, nf, nx):
        super().__init__()
        self.weight, self.bias = torch.nn.Parameter(torch.empty(nx, nf)), torch.nn.Parameter(torch.zeros(nf))

    def forward(self, x):
        return torch.nn.functional.linear(x, self.weight.t(), self.bias)


class _Activation(torch.nn.Module):
    def forward(self, x):
        # Some save their input and some their output.
        return tensor(tensor(x), saves=True)


class _Activations:
    def __getitem__(self, name):
        return _Activation()


ACT2FN = _Activations()


class PreTrainedModel(torch.nn.Module):
    """The base of a network whose layers the program writes itself."""

    device, dtype = data(), data()
    num_parameters = get_memory_footprint = _data
    post_init = init_weights = tie_weights = save_pretrained = resize_token_embeddings = _nothing
    push_to_hub = gradient_checkpointing_enable = gradient_checkpointing_disable = _nothing
    enable_input_require_grads = _nothing

    def __init__(self, config=None, *args, **options):
        super().__init__()
        self.config = config

    @classmethod
    def from_pretrained(cls, *args, **options):
        return cls(data()).eval()

    @classmethod
    def from_config(cls, config, **options):
        return cls(config)


class _Network(Pretrained, PreTrainedModel):
    """Any of the library's own architectures."""


class PreTrainedTokenizerBase:
    __init__ = save_pretrained = _nothing
    __call__ = __len__ = encode = encode_plus = batch_encode_plus = decode = batch_decode = pad = _data
    apply_chat_template = add_special_tokens = add_tokens = convert_tokens_to_ids = tokenize = _data

    @classmethod
    def from_pretrained(cls, *args, **options):
        return cls()

    def __getattr__(self, name):
        return data()


class TrainerCallback:
    pass


class Trainer:
    """One device, and a step after every batch. Its batches are data."""

    log = save_model = save_state = log_metrics = save_metrics = push_to_hub = _nothing
    evaluate = predict = get_train_dataloader = is_world_process_zero = _data

    def __init__(self, model=None, args=None, *others, callbacks=None, optimizers=(None, None), **options):
        from accelerate import Accelerator

        self.model = self.model_wrapped = options.get("model_init", _Network)() if model is None else model
        self.args, self.state, self.control = data() if args is None else args, data(), data()
        self.optimizer, self.lr_scheduler = optimizers
        self.accelerator = Accelerator()
        self.tokenizer = self.processing_class = options.get("processing_class", options.get("tokenizer"))
        self.compute_loss_func = options.get("compute_loss_func")
        self._callbacks = list(callbacks) if is_known(callbacks) and callbacks else []
        self.model.to(device=data())

    def __drive__(self):
        self.train()

    def compute_loss_context_manager(self):
        return nullcontext()

    autocast_smart_context_manager = compute_loss_context_manager

    def add_callback(self, callback):
        self._callbacks.append(callback)

    def _call(self, event):
        for callback in self._callbacks:
            if defines(callback, event):
                getattr(callback, event)(
                    self.args, self.state, self.control, model=self.model, optimizer=self.optimizer
                )

    def create_optimizer(self, *args):
        if self.optimizer is None:
            self.optimizer = torch.optim.AdamW([each for each in self.model.parameters() if each.requires_grad])
        return self.optimizer

    def create_optimizer_and_scheduler(self, num_training_steps):
        self.create_optimizer()

    def _prepare_inputs(self, inputs):
        return inputs

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        if self.compute_loss_func is not None:
            loss = self.compute_loss_func(outputs, data(), num_items_in_batch=data())
        else:
            loss = outputs["loss"] if is_known(outputs) and isinstance(outputs, dict) else outputs[0]
        return (loss, outputs) if return_outputs else loss

    def training_step(self, model, inputs, num_items_in_batch=None):
        model.train()
        loss = self.compute_loss(model, self._prepare_inputs(inputs))
        self.accelerator.backward(loss)
        return loss.detach()

    def train(self, *args, **options):
        self.create_optimizer_and_scheduler(data())
        self.model.zero_grad()
        self._call("on_train_begin")
        for _ in range(data()):
            self._call("on_step_begin")
            self.training_step(self.model, data())
            self._call("on_pre_optimizer_step")
            self.optimizer.step()
            self._call("on_optimizer_step")
            self.model.zero_grad()
            self._call("on_step_end")
            if data():
                self.log({"loss": data()})
                self._call("on_epoch_end")
        self._call("on_train_end")
        return data()


class Seq2SeqTrainer(Trainer):
    pass


class Adafactor(torch.optim.AdamW):
    pass


AdamW = torch.optim.AdamW
set_seed = _nothing


def _schedule(optimizer, *args, **options):
    return torch.optim.lr_scheduler.LambdaLR(optimizer, None)


def get_scheduler(name, optimizer, *args, **options):
    return _schedule(optimizer)


def __getattr__(name):
    if name.startswith("get_") and "_schedule" in name:
        return _schedule
    if not name[0].isupper() or name.startswith("DataCollator"):
        return None
    if "Output" in name:
        return None if name.endswith(("SelfOutput", "PredictionOutput", "LoopOutput", "TrainOutput")) else _Output
    if name.endswith(("Tokenizer", "TokenizerFast", "AutoProcessor", "ImageProcessor")):
        return PreTrainedTokenizerBase
    if name.endswith("PreTrainedModel"):
        return PreTrainedModel
    is_network = name.startswith("AutoModel") or name.endswith("Model") or name.partition("For")[2][:1].isupper()
    return _Network if is_network else None
