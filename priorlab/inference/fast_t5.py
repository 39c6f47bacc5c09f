"""T5's logits for two tokens after one decoder step, with no work that this does not need.

Norms' gains are folded into the next weights, and q, k and v are one product. The single decoder token
attends to the encoder's states directly, so the passage is never projected to keys and values.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Layer = Callable[[Tensor], Tensor]


class FastT5:
    def __init__(
        self, model: Any, targets: list[int], dtype: torch.dtype, device: torch.device, max_tokens: int
    ) -> None:
        config = model.config
        self.dtype, self.device = dtype, device
        self.heads, self.epsilon = config.num_heads, config.layer_norm_epsilon
        self.embeddings = model.encoder.embed_tokens.weight.detach().to(device)
        self.start = model.decoder.embed_tokens.weight[config.decoder_start_token_id].detach().to(device)
        first_attention = model.encoder.block[0].layer[0].SelfAttention
        self.bias = self._cast(first_attention.compute_bias(max_tokens, max_tokens))
        self.encoder = [self._encoder_block(*block.layer) for block in model.encoder.block]
        self.decoder = [
            self._decoder_block(model.encoder.final_layer_norm.weight, *block.layer) for block in model.decoder.block
        ]
        scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1.0
        self.head = (model.lm_head.weight[targets] * model.decoder.final_layer_norm.weight * scale).detach().to(device)

    def __call__(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """[texts, 2] float32. The residual stream stays in fp32, since T5's grows very large."""
        length = input_ids.shape[1]
        padding = torch.zeros(attention_mask.shape, dtype=self.dtype, device=self.device)
        padding = padding.masked_fill_(attention_mask == 0, -torch.inf)[:, None]
        bias = self.bias[..., :length, :length]
        bias = bias.contiguous() if attention_mask.all() else bias + padding[:, None]
        states = functional.embedding(input_ids, self.embeddings)
        for encode in self.encoder:
            encode(states, bias)
        passage = self._normed(states)
        token = self.start.repeat(len(states), 1)
        for decode in self.decoder:
            decode(token, passage, padding)
        return functional.rms_norm(token, token.shape[-1:], eps=self.epsilon) @ self.head.T

    def _cast(self, weight: Tensor) -> Tensor:
        return weight.detach().to(self.device, self.dtype).contiguous()

    def _normed(self, states: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        factor = norm.square_().div_(states.shape[-1]).add_(self.epsilon).rsqrt_()
        return states.to(self.dtype).mul_(factor.to(self.dtype)) if self.dtype != states.dtype else states * factor

    def _linear(self, weight: Tensor, relu: bool = False) -> Layer:
        weight = self._cast(weight)
        if self.device.type == "cpu" and self.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported():
            # oneDNN would otherwise lay the weights out again on every call.
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
            activation = "relu" if relu else "none"
            return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, None, activation, [], "")
        if relu:
            return lambda inputs: functional.linear(inputs, weight).relu_()
        return lambda inputs: functional.linear(inputs, weight)

    def _attended(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        if self.device.type == "cpu" and self.dtype == torch.bfloat16:
            return (q @ k.mT).add_(bias).softmax(-1) @ v  # the fused kernel is slower there, on short texts
        return functional.scaled_dot_product_attention(q, k, v, bias, scale=1.0)

    def _feed_forward(self, layer: Any) -> Layer:
        from transformers.activations import NewGELUActivation

        dense, gain = layer.DenseReluDense, layer.layer_norm.weight
        down = self._linear(dense.wo.weight)
        if hasattr(dense, "wi"):
            is_relu = isinstance(dense.act, torch.nn.ReLU)
            up = self._linear(dense.wi.weight * gain, is_relu)
            if is_relu:
                return lambda inputs: down(up(inputs))
            return lambda inputs: down(dense.act(up(inputs)))
        gate, value = self._linear(dense.wi_0.weight * gain), self._linear(dense.wi_1.weight * gain)
        is_tanh_gelu = isinstance(dense.act, NewGELUActivation)
        act = torch.nn.GELU("tanh") if is_tanh_gelu else dense.act
        return lambda inputs: down(act(gate(inputs)).mul_(value(inputs)))

    def _encoder_block(self, attending: Any, feeding: Any) -> Callable[[Tensor, Tensor], None]:
        attention = attending.SelfAttention
        joined = torch.cat([attention.q.weight, attention.k.weight, attention.v.weight])
        project = self._linear(joined * attending.layer_norm.weight)
        merge = self._linear(attention.o.weight)
        feed_forward = self._feed_forward(feeding)

        def encode(states: Tensor, bias: Tensor) -> None:
            q, k, v = project(self._normed(states)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            states += merge(self._attended(q, k, v, bias).transpose(1, 2).flatten(2))
            states += feed_forward(self._normed(states))

        return encode

    def _decoder_block(
        self, passage_gain: Tensor, attending: Any, crossing: Any, feeding: Any
    ) -> Callable[[Tensor, Tensor, Tensor], None]:
        own, cross = attending.SelfAttention, crossing.EncDecAttention
        echo = self._linear(own.o.weight @ own.v.weight * attending.layer_norm.weight)  # it attends only to itself
        ask = self._linear(cross.q.weight * crossing.layer_norm.weight)
        merge = self._linear(cross.o.weight)
        keys, values = (self._cast(p.weight * passage_gain).unflatten(0, (self.heads, -1)) for p in (cross.k, cross.v))
        feed_forward = self._feed_forward(feeding)

        def decode(token: Tensor, passage: Tensor, padding: Tensor) -> None:
            token += echo(self._normed(token))
            query = ask(self._normed(token)).unflatten(-1, (self.heads, -1)).transpose(0, 1)  # [heads, texts, d_kv]
            attention = torch.baddbmm(padding, (query @ keys).transpose(0, 1), passage.transpose(1, 2)).softmax(-1)
            attended = (attention @ passage).transpose(0, 1) @ values.transpose(1, 2)
            token += merge(attended.transpose(0, 1).flatten(1))
            token += feed_forward(self._normed(token))

        return decode
