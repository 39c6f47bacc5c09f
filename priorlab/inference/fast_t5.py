"""T5's logits for two tokens after one decoder step, with no work that this does not need.

Norms' gains are folded into the next weights, and q, k and v are one product. The single decoder token
attends to the encoder's states directly, so the passage is never projected to keys and values.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from priorlab.inference.batching import Batch
from priorlab.inference.layers import FloatLayers, Layer


class FastT5:
    def __init__(self, model: Any, targets: list[int], layers: FloatLayers, max_tokens: int) -> None:
        """`layers` make the encoder's products, which are nearly all the work."""
        config, device = model.config, layers.device
        self.dtype, self.device = layers.dtype, device
        self.encoding, self.decoding = layers, FloatLayers(layers.dtype, device)
        self.heads, self.epsilon = config.num_heads, config.layer_norm_epsilon
        self.embeddings = layers.rotated(model.encoder.embed_tokens.weight.detach()).to(device)
        self.start = model.decoder.embed_tokens.weight[config.decoder_start_token_id].detach().to(device)
        first_attention = model.encoder.block[0].layer[0].SelfAttention
        self.bias = self._cast(first_attention.compute_bias(max_tokens, max_tokens))
        self.encoder = [self._encoder_block(*block.layer) for block in model.encoder.block]
        self.decoder = [
            self._decoder_block(model.encoder.final_layer_norm.weight, *block.layer) for block in model.decoder.block
        ]
        scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1.0
        self.head = (model.lm_head.weight[targets] * model.decoder.final_layer_norm.weight * scale).detach().to(device)

    def __call__(self, batch: Batch) -> Tensor:
        """[texts, 2] float32. The residual stream stays in fp32, since T5's grows very large."""
        input_ids, attention_mask = batch["input_ids"], batch["attention_mask"]
        length = input_ids.shape[1]
        padding = torch.zeros(attention_mask.shape, dtype=self.dtype, device=self.device)
        padding = padding.masked_fill_(attention_mask == 0, -torch.inf)[:, None]
        bias = self.bias[..., :length, :length]
        is_unpadded = self.device.type == "cpu" and attention_mask.all()  # to ask a GPU is to wait for it
        bias = bias.contiguous() if is_unpadded else bias + padding[:, None]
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
        if self.dtype == torch.bfloat16:  # which has the range for it, and is faster so
            return states.to(self.dtype).mul_(factor.to(self.dtype))
        return (states * factor).to(self.dtype)

    def _attended(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        if self.device.type == "cpu" and self.dtype == torch.bfloat16:
            return (q @ k.mT).add_(bias).softmax(-1) @ v  # the fused kernel is slower there, on short texts
        return functional.scaled_dot_product_attention(q, k, v, bias, scale=1.0)

    def _feed_forward(self, layer: Any, layers: FloatLayers) -> Layer:
        from transformers.activations import NewGELUActivation

        dense, gain = layer.DenseReluDense, layer.layer_norm.weight
        down = layers.writer(dense.wo.weight)
        if hasattr(dense, "wi"):
            is_relu = isinstance(dense.act, torch.nn.ReLU)
            up = layers.reader(dense.wi.weight * gain, is_relu)
            if is_relu:
                return lambda inputs: down(up(inputs))
            return lambda inputs: down(dense.act(up(inputs)))
        gate, value = layers.reader(dense.wi_0.weight * gain), layers.reader(dense.wi_1.weight * gain)
        is_tanh_gelu = isinstance(dense.act, NewGELUActivation)
        act = torch.nn.GELU("tanh") if is_tanh_gelu else dense.act
        return lambda inputs: down(act(gate(inputs)).mul_(value(inputs)))

    def _encoder_block(self, attending: Any, feeding: Any) -> Callable[[Tensor, Tensor], None]:
        attention = attending.SelfAttention
        joined = torch.cat([attention.q.weight, attention.k.weight, attention.v.weight])
        project = self.encoding.reader(joined * attending.layer_norm.weight)
        merge = self.encoding.writer(attention.o.weight)
        feed_forward = self._feed_forward(feeding, self.encoding)

        def encode(states: Tensor, bias: Tensor) -> None:
            q, k, v = project(self._normed(states)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            states += merge(self._attended(q, k, v, bias).transpose(1, 2).flatten(2))
            states += feed_forward(self._normed(states))

        return encode

    def _decoder_block(
        self, passage_gain: Tensor, attending: Any, crossing: Any, feeding: Any
    ) -> Callable[[Tensor, Tensor, Tensor], None]:
        self_attention, cross = attending.SelfAttention, crossing.EncDecAttention
        # The token attends only to itself.
        attend_to_itself = self.decoding.reader(
            self_attention.o.weight @ self_attention.v.weight * attending.layer_norm.weight
        )
        ask = self.decoding.reader(cross.q.weight * crossing.layer_norm.weight)
        merge = self.decoding.writer(cross.o.weight)
        reading = (self.encoding.rotated(part.weight * passage_gain) for part in (cross.k, cross.v))
        keys, values = (self._cast(weight).unflatten(0, (self.heads, -1)) for weight in reading)
        feed_forward = self._feed_forward(feeding, self.decoding)

        def decode(token: Tensor, passage: Tensor, padding: Tensor) -> None:
            token += attend_to_itself(self._normed(token))
            query = ask(self._normed(token)).unflatten(-1, (self.heads, -1)).transpose(0, 1)  # [heads, texts, d_kv]
            attention = torch.baddbmm(padding, (query @ keys).transpose(0, 1), passage.transpose(1, 2)).softmax(-1)
            attended = (attention @ passage).transpose(0, 1) @ values.transpose(1, 2)
            token += merge(attended.transpose(0, 1).flatten(1))
            token += feed_forward(self._normed(token))

        return decode
