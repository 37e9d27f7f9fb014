#!/usr/bin/env bash
# usage: launchers.sh CLASSIFY_TEXT. A rank that cannot join the others never trains alone, with or without MPI.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
run=(--model tests/data/tiny-bert --train examples/data/valid.csv --max-steps 1 --no-save)

# What MPICH's mpiexec and srun tell their processes. No MPI answers there.
PMI_RANK=0 PMI_SIZE=2 refuses "would each train alone" "${run[@]}"
SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 refuses "would each train alone" "${run[@]}"
SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 succeeds "$program" "${run[@]}" --independent
logged "Training on"
# A batch script for four tasks, and a step of one.
SLURM_PROCID=0 SLURM_NTASKS=4 succeeds "$program" "${run[@]}"
SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 succeeds "$program" "${run[@]}"
