"""`load_libsvm_model` and `save_libsvm_model`."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm._files.data import check_count
from fastsvm._files.models import ModelFile, are_labels, read_model, write_model
from fastsvm._files.streams import File, name_of
from fastsvm._files.text_rows import MAX_INDEX
from fastsvm._model.pairs import reordered_pairs
from fastsvm._runtime.arrays import Indices, Matrix


def _reordered(contents: ModelFile, order: Indices) -> ModelFile:
    """The same classifier, with its class order[i] in place i."""
    svm_type, labels, model = contents
    k, ends = len(order), model.n_support.cumsum()
    columns = [np.arange(ends[old] - model.n_support[old], ends[old]) for old in order]
    blocks = []
    for new, old in enumerate(order):
        others = np.delete(order, new)
        turned = (others > old) != (np.arange(k - 1) >= new)
        block = model.dual_coef[np.ix_(others - (others > old), columns[new])]
        blocks.append(np.where(turned[:, None], 0 - block, block))
    pairs, signs = reordered_pairs(order)
    moved = np.concatenate(columns)
    if model.sigmoids is not None:
        a, b = model.sigmoids[:, pairs]
        model = model._replace(sigmoids=np.array([a, b * signs + 0.0]))
    model = model._replace(
        dual_coef=np.hstack(blocks),
        intercept=model.intercept[pairs] * signs + 0.0,
        support=model.support[moved],
        vectors=None if model.kernel.name == "precomputed" else model.vectors[moved],
        n_support=model.n_support[order],
        order=np.argsort(order),
    )
    return ModelFile(svm_type, labels[order], model)


def _shifted(X: Matrix, shift: int, width: int) -> Matrix:
    return sp.csr_matrix((X.data, X.indices + shift, X.indptr), shape=(X.shape[0], width))


def load_libsvm_model(
    file: File, n_features: int | None = None, *, zero_based: bool | None = None
) -> Any:
    """Read a LIBSVM model file as a fitted estimator that predicts what `svm-predict` does.

    Parameters
    ----------
    file : path or file object
        A path that ends in .gz, .bz2 or .xz is decompressed.
    n_features : int, default=None
        The width that X must have. The file does not say, so by default any width is taken, and
        missing features are zero, as in LIBSVM.
    zero_based : bool, default=None
        Whether X's first column is index 0. By default it is index 1, unless the model uses 0.

    Returns
    -------
    model : SVC, NuSVC, OneClassSVM, SVR or NuSVR
        Its `classes_` are sorted. C, nu and epsilon are not in the file, and have their defaults.

    Examples
    --------
    >>> import fastsvm, io
    >>> file = io.StringIO()
    >>> fastsvm.io.save_libsvm_model(fastsvm.SVC().fit([[0], [1]], [5, 7]), file)
    >>> fastsvm.io.load_libsvm_model(io.StringIO(file.getvalue())).predict([[0.9]]).tolist()
    [7]
    """
    from fastsvm._exchange.libsvm_arrays import adopt  # Data files do not need scikit-learn.

    if n_features is not None:
        check_count("n_features", n_features)
    source = read_model(file)
    imported: dict[str, Any] = {"any_width": n_features is None}
    if source.labels is not None:
        order = np.argsort(source.labels)
        imported["like_libsvm"] = len(order) > 2
        if np.any(order[1:] < order[:-1]):
            source = _reordered(source, order)
    kernel, vectors = source.model.kernel, source.model.vectors
    if kernel.name == "precomputed":
        support, width = source.model.support - 1, int(source.model.support.max(initial=1))
    else:
        uses_zero = bool(np.any(vectors.indices == 0))
        if uses_zero and zero_based is False:
            raise ValueError(f"{name_of(file)} uses index 0, but zero_based is False.")
        first_index = imported["first_index"] = 0 if zero_based or uses_zero else 1
        support, width = np.arange(vectors.shape[0]), max(vectors.shape[1] - first_index, 1)
        vectors = _shifted(vectors, -first_index, max(width, n_features or 0))
        if 2 * vectors.nnz > vectors.shape[0] * vectors.shape[1]:
            vectors = vectors.toarray()
    if n_features is not None and n_features < width:
        raise ValueError(f"{name_of(file)} uses {width} features, but n_features is {n_features}.")
    parameters = {"kernel": kernel.name, "degree": kernel.degree, "coef0": kernel.coef0}
    if kernel.name not in ("linear", "precomputed"):
        parameters["gamma"] = kernel.gamma
    attributes = {} if n_features is None else {"n_features_in_": int(n_features)}
    model = source.model._replace(vectors=vectors, support=support)
    return adopt(source._replace(model=model), parameters, attributes, **imported)


def save_libsvm_model(model: Any, file: File, *, zero_based: bool | None = None) -> None:
    """Write a fitted estimator as a model file that LIBSVM reads.

    Parameters
    ----------
    model : SVC, NuSVC, OneClassSVM, SVR or NuSVR
        It needs one of LIBSVM's five kernels, and integer labels or one target.
    file : path or file object
        A path is replaced only once the new file is whole. It is compressed if it ends in .gz,
        .bz2 or .xz.
    zero_based : bool, default=None
        Whether the first feature gets index 0. By default it does only if the model was loaded so.
    """
    from fastsvm._exchange.libsvm_arrays import export  # Data files do not need scikit-learn.

    target = export(model, "LIBSVM's model format")
    if (labels := target.labels) is not None:
        if labels.dtype.kind not in "biuf" or not are_labels(labels.astype(np.float64)).all():
            kind = "string" if isinstance(labels[0], str) else labels.dtype
            raise ValueError(
                f"LIBSVM's model format holds only labels that are 32-bit integers, and not these "
                f"{kind} labels: {labels[:5].tolist()}. Encode them, or use fastsvm.save."
            )
        target = target._replace(labels=labels.astype(np.intp))
    fitted = target.model
    if fitted.kernel.name == "precomputed":
        fitted = fitted._replace(support=fitted.support + 1)
    else:
        vectors = sp.csr_matrix(fitted.vectors)
        if vectors.shape[1] > MAX_INDEX:
            raise ValueError(
                f"The model has {vectors.shape[1]} features; the limit is {MAX_INDEX}."
            )
        shift = (
            model._imported.get("first_index", 1) if zero_based is None else 1 - bool(zero_based)
        )
        fitted = fitted._replace(vectors=_shifted(vectors, shift, vectors.shape[1] + shift))
    target, order = target._replace(model=fitted), fitted.order
    write_model(file, target if order is None else _reordered(target, order))
