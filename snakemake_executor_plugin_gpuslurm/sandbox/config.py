"""Writes the configuration files of one cluster, and of slurmdbd."""

import os
import pwd
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from .layout import Layout, Nodes

LOOPBACK = "127.0.0.1"
USER = pwd.getpwuid(os.getuid()).pw_name
_REPEATABLE_KEYS = {"nodename", "nodeset", "partitionname", "downnodes"}


def write_cluster(directory: Path, layout: Layout, get_port: Callable[[], int], dbd_port: int | None) -> None:
    """Create directory, which must be a child of the sandbox's root, with the configuration of layout."""
    (directory / "spool").mkdir(parents=True)
    lines = [*_format_settings(directory, layout, get_port()), *_format_nodes(layout, get_port)]
    if dbd_port:
        lines += _format_accounting(directory.parent, dbd_port)
    if layout.job_submit:
        lines.append("JobSubmitPlugins=lua")
        modify_hook = "function slurm_job_modify() return slurm.SUCCESS end"
        (directory / "job_submit.lua").write_text(f"{modify_hook}\n{layout.job_submit}\n")
    lines_by_key = {_get_setting_key(line): line for line in [*lines, *layout.conf]}
    (directory / "slurm.conf").write_text("\n".join(lines_by_key.values()) + "\n")
    gres_lines = [line for nodes in layout.nodes for line in _create_mock_devices(directory, nodes)]
    (directory / "gres.conf").write_text("\n".join(gres_lines) + "\n")


def write_slurmdbd(root: Path, port: int) -> None:
    lines = [
        *_format_common(root),
        "DbdHost=localhost",
        f"DbdPort={port}",
        f"PidFile={root}/slurmdbd.pid",
        "StorageType=accounting_storage/mysql",
        "StorageHost=localhost",  # means the socket in MYSQL_UNIX_PORT
    ]
    conf = root / "slurmdbd.conf"
    conf.touch(mode=0o600)
    conf.write_text("\n".join(lines) + "\n")


def _format_common(root: Path) -> list[str]:
    return [
        f"SlurmUser={USER}",
        f"AuthInfo=socket={root}/munge.socket",
        "CommunicationParameters=NoInAddrAny,NoCtldInAddrAny",
    ]


def _format_settings(directory: Path, layout: Layout, port: int) -> list[str]:
    gres = {item.partition(":")[0] for nodes in layout.nodes for item in nodes.gres.split(",") if item}
    return [
        *_format_common(directory.parent),
        f"ClusterName={layout.name}",
        f"SlurmctldHost=localhost({LOOPBACK})",
        f"SlurmctldPort={port}",
        f"SlurmctldPidFile={directory}/slurmctld.pid",
        f"StateSaveLocation={directory}/state",
        f"SlurmdUser={USER}",
        f"SlurmdPidFile={directory}/%n.pid",
        f"SlurmdSpoolDir={directory}/spool/%n",
        "SlurmdParameters=config_overrides",  # Nodes declare more resources than the host has.
        "ProctrackType=proctrack/linuxproc",
        "TaskPlugin=task/none",
        "JobAcctGatherType=jobacct_gather/linux",
        "MpiDefault=none",
        "MailProg=/bin/true",
        "SelectType=select/cons_tres",
        "SelectTypeParameters=CR_Core_Memory",
        "DefMemPerCPU=1000",
        "EnforcePartLimits=ANY",
        "ReturnToService=2",
        f"GresTypes={','.join(sorted({'gpu', *gres}))}",
    ]


def _format_accounting(root: Path, port: int) -> list[str]:
    return [
        "AccountingStorageType=accounting_storage/slurmdbd",
        f"AccountingStorageHost={LOOPBACK}",
        f"AccountingStoragePort={port}",
        f"AccountingStoragePass={root}/munge.socket",
        "AccountingStorageEnforce=associations,qos,limits",
        "AccountingStorageTRES=gres/gpu",
        "AccountingStoreFlags=job_comment",
    ]


def _format_nodes(layout: Layout, get_port: Callable[[], int]) -> Iterator[str]:
    for nodes in layout.nodes:
        parameters = {"CPUs": nodes.cpus, "RealMemory": nodes.memory, "Gres": nodes.gres}
        parameters |= {"Features": ",".join(nodes.features), "Weight": nodes.weight}
        options = " ".join(f"{key}={value}" for key, value in parameters.items() if value)
        for name in nodes.names:
            yield f"NodeName={name} NodeHostname=localhost NodeAddr={LOOPBACK} Port={get_port()} {options}"
    for partition, options in layout.partitions.items():
        members = [name for nodes in layout.nodes if partition in nodes.partitions for name in nodes.names]
        yield f'PartitionName={partition} Nodes="{",".join(members)}" {options}'


def _create_mock_devices(directory: Path, nodes: Nodes) -> Iterator[str]:
    """Yield gres.conf lines. Slurm sets CUDA_VISIBLE_DEVICES only for character devices like /dev/null."""
    device_count = 0
    for gpu_type, count in re.findall(r"(?:^|,)gpu:(?:([^:,]+):)?(\d+)(?=,|$)", nodes.gres):
        first, device_count = device_count, device_count + int(count)
        for device in (directory / f"gpu{index}" for index in range(first, device_count)):
            if not device.exists():
                device.symlink_to(os.devnull)
        type_option = f"Type={gpu_type}" if gpu_type else ""
        files = f"{directory}/gpu[{first}-{device_count - 1}]"
        yield f"NodeName={','.join(nodes.names)} Name=gpu {type_option} File={files}"
    for gpu_type, count in re.findall(r"(?:^|,)shard:(?:([^:,]+):)?(\d+)(?=,|$)", nodes.gres):
        yield f"NodeName={','.join(nodes.names)} Name=shard Count={count} {gpu_type and f'Type={gpu_type}'}"


def _get_setting_key(line: str) -> str:
    name = line.partition("=")[0].strip().lower()
    return line if name in _REPEATABLE_KEYS else name
