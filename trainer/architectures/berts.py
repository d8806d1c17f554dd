"""BERT, and the models that differ from it in little but their modules' names."""

from typing import Any

from torch import Tensor
from transformers import PreTrainedConfig

from kshot.data_pipeline.batches import Packed
from kshot.trainer.architectures.packed import Unpadded
from kshot.trainer.attention import Groups
from kshot.trainer.static import Offsets, compiled


class Bert(Unpadded):
    def embed(self, packed: Packed) -> Tensor:
        config = self.base.config
        inputs = {
            "input_ids": packed.ids,
            "position_ids": packed.positions + self.first_position(config),
        }
        if hasattr(self.base.embeddings, "token_type_embeddings"):
            inputs["token_type_ids"] = packed.segments.clip(max=config.type_vocab_size - 1)
        states: Tensor = self.base.embeddings(
            **{k: self._tensor(v)[None] for k, v in inputs.items()}
        )
        return states[0]

    def attend(self, layer: Any, states: Tensor, layout: Groups | Offsets) -> Tensor:
        module = layer.attention.self
        projections = _projected(states, layout, module.query, module.key, module.value)
        return layout.attend(*projections, module.num_attention_heads, _rate(module))

    def feed_forward(self, layer: Any, context: Tensor, states: Tensor) -> Tensor:
        return _upper_half(layer, layer.attention.output(context, states))

    def fill_masks(self, states: Tensor) -> Tensor:
        logits: Tensor = self.model.cls(states)
        return logits

    def classify(self, states: Tensor) -> Tensor:
        logits: Tensor = self.model.classifier(self.model.dropout(self.base.pooler(states)))
        return logits

    def compile_training(self) -> None:
        *lower, _ = self.layers

        def lower_layers(states: Tensor, layout: Offsets) -> Tensor:
            for layer in lower:
                states = self.feed_forward(layer, self.attend(layer, states, layout), states)
            return states

        self._compiled = compiled(lower_layers, self.base.device)


class Roberta(Bert):
    @staticmethod
    def first_position(config: PreTrainedConfig) -> int:
        return int(config.pad_token_id) + 1

    def fill_masks(self, states: Tensor) -> Tensor:
        logits: Tensor = self.model.lm_head(states)
        return logits

    def classify(self, states: Tensor) -> Tensor:
        logits: Tensor = self.model.classifier(states)
        return logits


class MpNet(Roberta):
    """Its attention also has a learned bias for each distance between two tokens."""

    def attend(self, layer: Any, states: Tensor, layout: Groups | Offsets) -> Tensor:
        assert isinstance(layout, Groups)
        module = layer.attention.attn
        bias = self.base.encoder.compute_position_bias(states.new_empty(1, layout.longest))
        projections = _projected(states, layout, module.q, module.k, module.v)
        return layout.attend(*projections, module.num_attention_heads, _rate(module), bias)

    def feed_forward(self, layer: Any, context: Tensor, states: Tensor) -> Tensor:
        module = layer.attention
        return _upper_half(layer, module.LayerNorm(module.dropout(module.attn.o(context)) + states))

    def compile_training(self) -> None:
        Unpadded.compile_training(self)  # flash attention takes no bias


class DistilBert(Bert):
    def attend(self, layer: Any, states: Tensor, layout: Groups | Offsets) -> Tensor:
        module = layer.attention
        projections = _projected(states, layout, module.q_lin, module.k_lin, module.v_lin)
        return layout.attend(*projections, module.n_heads, _rate(module))

    def feed_forward(self, layer: Any, context: Tensor, states: Tensor) -> Tensor:
        states = layer.sa_layer_norm(layer.attention.out_lin(context) + states)
        output: Tensor = layer.output_layer_norm(layer.ffn(states) + states)
        return output

    def fill_masks(self, states: Tensor) -> Tensor:
        model = self.model
        states = model.vocab_layer_norm(model.activation(model.vocab_transform(states)))
        logits: Tensor = model.vocab_projector(states)
        return logits

    def classify(self, states: Tensor) -> Tensor:
        model = self.model
        logits: Tensor = model.classifier(model.dropout(model.pre_classifier(states[:, 0]).relu()))
        return logits


def _projected(
    states: Tensor, layout: Groups | Offsets, query: Any, key: Any, value: Any
) -> tuple[Tensor, Tensor, Tensor]:
    inputs = states.to(layout.dtype)  # once, where autocast would cast three times
    return query(inputs), key(inputs), value(inputs)


def _rate(attention: Any) -> float:
    return float(attention.dropout.p) if attention.training else 0.0


def _upper_half(layer: Any, states: Tensor) -> Tensor:
    output: Tensor = layer.output(layer.intermediate(states), states)
    return output
