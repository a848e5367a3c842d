"""A `Generator` in an HDF5 group."""

import h5py

from .. import distributions
from ..circuits.base import get_circuit_class
from ..generator import Generator
from .container import read_array, read_record, write_array, write_record


def write_generator(group: h5py.Group, generator: Generator) -> None:
    circuit, noise_map = generator.circuit, generator.noise_map
    for name in circuit.array_fields:
        write_array(group, name, getattr(circuit, name))
    write_array(group, "params", generator.params)
    if generator.training_labels is not None:
        write_array(group, "training_labels", generator.training_labels)
    write_record(
        group,
        qubits=generator.qubits,
        circuit=circuit.to_config(),
        conventions=dict(circuit.conventions),
        noise=noise_map.distributions,
        categories=noise_map.names,
        condition=generator.condition,
        provenance=generator.provenance,
    )


def read_generator(group: h5py.Group) -> Generator:
    record = read_record(group)
    circuit_class = get_circuit_class(record["circuit"]["kind"])
    arrays = {name: read_array(group, name) for name in circuit_class.array_fields}
    noise, names = list(map(distributions.from_dict, record["noise"])), record["categories"]
    has_labels = "training_labels" in group
    return Generator(
        circuit_class.from_config(record["circuit"], **arrays),
        read_array(group, "params"),
        noise[0] if names is None else dict(zip(names, noise, strict=True)),
        condition=record["condition"],
        training_labels=read_array(group, "training_labels") if has_labels else None,
        provenance=record["provenance"],
    )
