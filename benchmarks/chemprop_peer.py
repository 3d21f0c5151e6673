"""Chemprop's message-passing network (Heid et al., 2024), as its command line sets it up."""

import copy
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np


def fit_predict(
    known: Sequence[str], y: np.ndarray, fresh: Sequence[str], *, epochs: int = 50, batch: int = 64
) -> np.ndarray:
    """Train on SMILES and predict others. A tenth of `known` chooses the best epoch."""
    import lightning
    import torch
    from chemprop import data, models, nn

    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    order = np.random.default_rng(0).permutation(len(known))
    held, train = (
        data.MoleculeDataset([data.MoleculeDatapoint.from_smi(known[k], y[[k]]) for k in rows])
        for rows in np.split(order, [len(order) // 10])
    )
    test = data.MoleculeDataset([data.MoleculeDatapoint.from_smi(text) for text in fresh])
    scaler = train.normalize_targets()
    held.normalize_targets(scaler)
    train.cache = held.cache = True
    head = nn.RegressionFFN(output_transform=nn.UnscaleTransform.from_standard_scaler(scaler))
    network = models.MPNN(nn.BondMessagePassing(), nn.NormAggregation(), head)
    best: dict[str, Any] = {"loss": np.inf}

    class KeepBest(lightning.Callback):
        def on_validation_end(self, trainer: Any, module: Any) -> None:
            if (loss := float(trainer.callback_metrics["val_loss"])) < best["loss"]:
                best.update(loss=loss, state=copy.deepcopy(module.state_dict()))

    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        callbacks=[KeepBest()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    with warnings.catch_warnings(action="ignore"):
        trainer.fit(
            network,
            data.build_dataloader(train, batch, seed=0),
            data.build_dataloader(held, shuffle=False),
        )
        network.load_state_dict(best["state"])
        loader = data.build_dataloader(test, shuffle=False, drop_last=False)
        return torch.cat(trainer.predict(network, loader)).numpy()[:, 0].astype(float)
