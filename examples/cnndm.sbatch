#!/bin/bash
# The paper's CNN/DailyMail run, as a Slurm job that saves and requeues itself ten minutes before its time is up.
#     PAIR=y-gen sbatch examples/cnndm.sbatch [more flags for the trainer]
# PAIR="x-y y-gen" trains with both pairs, into runs/x-y+y-gen.
#SBATCH --nodes=1 --ntasks-per-node=1 --gpus-per-node=8 --cpus-per-task=32 --mem=256G --time=24:00:00
#SBATCH --requeue --signal=B:USR1@600 --open-mode=append
. .venv/bin/activate
# torchrun would kill its workers 30 s after a signal, too soon to finish an update and write 6 GB.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=540
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

# Slurm 22.05 to 23.02 do not pass the job's --cpus-per-task on to srun, which could then give all workers one core.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    torchrun --nnodes "$SLURM_NNODES" --nproc-per-node "${GPUS:-8}" --signals-to-handle SIGTERM,SIGINT,SIGUSR1 \
    --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" --rdzv-endpoint "$first:${PORT:-29500}" \
    train_seqco.py --preset cnndm --device cuda --init models/bart-large --contrast $PAIR \
    --train data/cnndm/3.0.0/train-*.parquet --valid data/cnndm/3.0.0/validation-00000-of-00001.parquet \
    --keep-overlap --out "runs/${PAIR// /+}" --resume "$@" &
step=$!

# USR1 and not TERM: srun passes the one on, and answers the other by killing its tasks.
# torchrun exits with 1 even after a good save, so its status is not asked.
trap 'kill -USR1 $step; wait $step; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait $step
