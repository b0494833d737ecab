"""scontrol output in the format of Slurm 26.05, for cases that the installed release cannot produce."""

NODE = (
    "NodeName={name} Arch=x86_64 CoresPerSocket=32  CPUAlloc={busy} CPUEfctv=62 CPUTot=64 CPULoad=0.01 "
    "AvailableFeatures={features} ActiveFeatures={features} Gres={gres} GresDrain=N/A GresUsed={used} "
    "NodeAddr={name} NodeHostName={name} Version=26.05.3 OS=Linux 5.14.0 #1 SMP PREEMPT_DYNAMIC Tue Jan 6  "
    "RealMemory=512000 AllocMem={used_mem} FreeMem=400000 Sockets=2 Boards=1 "
    "CoreSpecCount=2 CPUSpecList=0,32 MemSpecLimit=12000 State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 "
    "Owner=N/A MCS_label=N/A Partitions={partitions}  BootTime=2026-12-01T10:00:00 "
    "SlurmdStartTime=2026-12-01T10:01:00 LastBusyTime=2026-12-02T10:00:00 ResumeAfterTime=None "
    "CfgTRES=cpu=62,mem=500G,billing=62 AllocTRES= CurrentWatts=0 AveWatts=0 {tail}\n"
)
PARTITION = (
    "PartitionName={name} AllowGroups=ALL {accounts} AllowQos=ALL AllocNodes=ALL Default=NO QoS=N/A "
    "DefaultTime=NONE DisableRootJobs=NO Exclusive=NO GraceTime=0 Hidden=NO MaxNodes=UNLIMITED "
    "MaxTime={time} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED MaxCPUsPerSocket=UNLIMITED NodeSets=ALL "
    "Nodes=n[1-4] PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO "
    "OverTimeLimit=NONE PreemptMode=OFF Topology=tree State=UP TotalCPUs=256 TotalNodes=4 "
    "SelectTypeParameters=NONE JobDefaults=DefCpuPerGPU=8 DefMemPerCPU=2000 MaxMemPerNode=UNLIMITED "
    "TRES=cpu=256,mem=2000G,node=4,billing=256,gres/gpu=16 TRESBillingWeights=CPU=1.0,GRES/gpu=8\n"
)


def format_node(name="n1", **fields):
    state_defaults = {"busy": 0, "used_mem": 0, "used": "gpu:0", "state": "IDLE", "tail": ""}
    hardware_defaults = {"features": "(null)", "gres": "(null)", "partitions": "main"}
    return NODE.format(name=name, **state_defaults | hardware_defaults | fields)


def format_partition(name="main", accounts="AllowAccounts=ALL", time="2-00:00:00"):
    return PARTITION.format(name=name, accounts=accounts, time=time)
