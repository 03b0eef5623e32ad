"""The lines that svm-train prints about each problem that it solves."""

from typing import Any

import numpy as np

from fastsvm._cli.machine import class_costs, group_classes
from fastsvm._files.models import ModelFile
from fastsvm._model.model import KernelModel
from fastsvm._runtime.arrays import Floats


def _problem(n_iter: float, extra: str, objective: float, rho: float, n: int, n_bound: int) -> str:
    return (
        f"optimization finished, #iter = {n_iter:.0f}\n{extra}"
        f"obj = {objective:f}, rho = {rho:f}\nnSV = {n}, nBSV = {n_bound}"
    )


def _one_problem(model: KernelModel, y: Floats, arguments: Any) -> str:
    found, sizes = model.outcomes, np.abs(model.dual_coef)
    bound = 1 if arguments.svm_type == "one_class" else arguments.C
    extra = {
        "epsilon_svr": f"nu = {sizes.sum() / (bound * len(y)):f}\n",
        "nu_svr": f"epsilon = {-found['width'][0]:f}\n",
    }.get(arguments.svm_type, "")
    counts = sizes.size, int(np.count_nonzero(sizes >= bound))
    return _problem(
        found["n_iter"][0], extra, found["dual_objective"][0], 0 - model.intercept[0], *counts
    )


def _pairs(model: KernelModel, y: Floats, arguments: Any) -> list[str]:
    classes, labels = group_classes(y)
    costs, n_rows = arguments.C * class_costs(arguments, classes), np.bincount(labels)
    i, j = np.triu_indices(len(classes), 1)
    sides = (i, j - 1), (j, i)  # A pair's two classes, and the row of `coef` that each has for it.
    sizes = np.split(np.abs(model.dual_coef), model.n_support.cumsum()[:-1], axis=1)

    def pair_sums(by_class: list[Any]) -> Any:
        sums = np.array([block.sum(axis=1) for block in by_class])
        return sums[sides[0]] + sums[sides[1]]

    bounds, factors = np.outer(costs, np.ones(len(classes) - 1)), model.factors
    if arguments.svm_type == "nu_svc":
        bounds[sides[0]] = bounds[sides[1]] = np.abs(factors)
        extras = [f"C = {factor:f}\n" for factor in factors.tolist()]
    else:
        has_nu = (costs[i] == costs[j]) & (costs[i] > 0)
        nus = pair_sums(sizes) / (np.where(has_nu, costs[i], 1) * (n_rows[i] + n_rows[j]))
        extras = [f"nu = {nu:f}\n" if has else "" for nu, has in zip(nus, has_nu, strict=True)]
    n_used = pair_sums([block > 0 for block in sizes])
    n_bound = pair_sums([(s > 0) & (s >= b[:, None]) for s, b in zip(sizes, bounds, strict=True)])
    found = model.outcomes
    columns = (
        found["n_iter"],
        extras,
        found["dual_objective"] * factors**2,
        0 - model.intercept,
        n_used,
        n_bound,
    )
    return list(map(_problem, *columns))


def describe(contents: ModelFile, y: Floats, arguments: Any) -> list[str]:
    model = contents.model
    if contents.labels is None:
        return [_one_problem(model, y, arguments)]
    return [*_pairs(model, y, arguments), f"Total nSV = {model.dual_coef.shape[1]}"]
