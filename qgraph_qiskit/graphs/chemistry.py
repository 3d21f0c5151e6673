"""Molecules as graphs, through RDKit. Needs the chem extra."""

from functools import cache
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.features import Feature, as_name

_NUMBERS = (
    "aromatic",
    "in_ring",
    "hydrogens",
    "charge",
    "radius",
    "partial_charge",
    "hydrogen_charge",
)
_spelled = cache(as_name)


def toolkit() -> Any:
    """Return `rdkit.Chem`, or say how to install it."""
    try:
        from rdkit import Chem
    except ImportError as error:
        raise ImportError('Molecules need RDKit: in the clone, pip install ".[chem]".') from error
    return Chem


def parse_smiles(text: str) -> Any:
    """Return the RDKit molecule of a SMILES string, or raise an error that says what is wrong."""
    chem = toolkit()
    from rdkit.rdBase import BlockLogs

    params = chem.SmilesParserParams()
    # Otherwise whatever follows a blank is a name, and "CC O" reads as ethane.
    params.parseName = False
    with BlockLogs():
        # RDKit stops at the first character that is not ASCII, and keeps what came before.
        plain = text.strip() if text.strip().isascii() else ""
        if (molecule := chem.MolFromSmiles(plain, params)) is not None and molecule.GetNumAtoms():
            return molecule
        params.sanitize = params.removeHs = False
        raw = chem.MolFromSmiles(plain, params)
        problems = [] if raw is None else chem.DetectChemistryProblems(raw)
    reason = f" ({' '.join(problems[0].Message().split())})" if problems else ""
    raise ValueError(f"{text!r} is not a valid SMILES string{reason}.")


def standardized(molecule: Any) -> tuple[Any, list[int]]:
    """Return a copy with implicit hydrogens and aromatic rings, and its atoms' first indices."""
    chem = toolkit()
    copy = chem.Mol(molecule)
    for k in range(copy.GetNumAtoms()):
        copy.GetAtomWithIdx(k).SetIntProp("_position", k)
    copy = chem.RemoveHs(copy)
    return copy, [copy.GetAtomWithIdx(k).GetIntProp("_position") for k in range(copy.GetNumAtoms())]


def bonds_and_features(molecule: Any) -> tuple[Feature, dict[str, Feature]]:
    """Return the bond orders and the features of a sanitised molecule, which is written on."""
    from rdkit.Chem.rdPartialCharges import ComputeGasteigerCharges

    ComputeGasteigerCharges(molecule)
    radius = toolkit().GetPeriodicTable().GetRvdw
    atoms = [molecule.GetAtomWithIdx(k) for k in range(molecule.GetNumAtoms())]
    table = np.array(
        [
            (
                atom.GetIsAromatic(),
                atom.IsInRing(),
                atom.GetTotalNumHs(),
                atom.GetFormalCharge(),
                radius(atom.GetAtomicNum()),
                atom.GetDoubleProp("_GasteigerCharge"),
                atom.GetDoubleProp("_GasteigerHCharge"),
            )
            for atom in atoms
        ]
    )
    # Gasteiger's method has no parameters for most metals, and its last digits vary with the
    # order of the atoms.
    table = np.where(np.isfinite(table), table, 0.0).round(8)
    nodes = np.arange(len(atoms))[:, None]
    features = {
        "element": _categorical("element", nodes, [atom.GetSymbol() for atom in atoms]),
        "hybridization": _categorical(
            "hybridization", nodes, [atom.GetHybridization().name for atom in atoms]
        ),
    }
    for name, column in zip(_NUMBERS, table.T, strict=True):
        (held,) = column.nonzero()
        features[name] = Feature(held[:, None], column[held])
    arcs = []
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        i, j = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        # A bond of no stated order still joins its atoms.
        details = bond.GetBondTypeAsDouble() or 1.0, bond.GetBondType().name.lower()
        arcs += [(i, j, *details), (j, i, *details)]
    arcs.sort()
    pairs = np.array([arc[:2] for arc in arcs], np.intp).reshape(-1, 2)
    features["bond"] = _categorical("bond", pairs, [arc[3] for arc in arcs])
    return Feature(pairs, np.array([arc[2] for arc in arcs], float)), features


def rebuilt(graph: Any) -> Any:
    """Return the RDKit molecule of a graph that was made from one, without stereo or isotopes."""
    chem, features = toolkit(), graph.features
    element, bond = features["element"], features["bond"]
    numbers = [features[name].dense(graph.num_nodes) for name in _NUMBERS[:4]]
    molecule = chem.RWMol()
    for code, aromatic, _, hydrogens, charge in zip(element.values, *numbers, strict=True):
        atom = chem.Atom(symbol if (symbol := element.categories[code]).isalpha() else 0)
        atom.SetIsAromatic(bool(aromatic))
        atom.SetNoImplicit(True)
        atom.SetNumExplicitHs(int(hydrogens))
        atom.SetFormalCharge(int(charge))
        molecule.AddAtom(atom)
    for (i, j), code in zip(bond.indices.tolist(), bond.values, strict=True):
        if i < j:
            molecule.AddBond(i, j, chem.BondType.names[bond.categories[code].upper()])
    molecule.UpdatePropertyCache(strict=False)
    chem.AssignRadicals(molecule)
    chem.GetSymmSSSR(molecule)
    return molecule.GetMol()


def is_molecule(graph: Any) -> bool:
    """Return whether a graph has the features that a molecule gets."""
    return graph.features.keys() >= {"element", "bond", *_NUMBERS}


@cache
def _vocabularies() -> dict[str, tuple[str, ...]]:
    """Return the categories that a molecule may lack, unlike misspelt ones."""
    chem = toolkit()
    return {
        "element": tuple(map(chem.GetPeriodicTable().GetElementSymbol, range(1, 119))),
        "hybridization": tuple(chem.HybridizationType.names),
        "bond": tuple(name.lower() for name in chem.BondType.names),
    }


def _categorical(name: str, rows: np.ndarray, labels: list[str]) -> Feature:
    """`Feature.categorical` for sorted rows, at a third of its cost on a small molecule."""
    names = sorted(set(labels), key=_spelled)
    codes = np.fromiter(map(names.index, labels), np.intp, len(labels))
    return Feature(rows, codes, tuple(map(_spelled, names)), _vocabularies()[name])
