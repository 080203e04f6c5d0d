"""One library running one job, in its own process: `contender.py LIBRARY JOB FOLDER WORKERS`.

It runs an epoch for each line on its input, and answers with the images per second.
"""

import os
import sys
import time

import detection_jobs
import jobs

if __name__ == "__main__":
    library, job, folder, workers = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # keeps the libraries' own output out of the answers
    if job in detection_jobs.SIDE:
        columns = detection_jobs.annotated(job, folder)
        epoch = getattr(detection_jobs, library)(job, columns, int(workers))
    else:
        epoch = getattr(jobs, library)(job, folder, int(workers))
    for _ in sys.stdin:
        start = time.perf_counter()
        print(epoch() / (time.perf_counter() - start), file=answers)
