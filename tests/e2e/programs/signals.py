"""Checks how signals reach a program under a launcher: signals.py LAUNCHER..."""

import os
import pty
import signal
import subprocess
import sys
import termios

# Real-time signals queue, so a second delivery cannot hide in the first. And they come after the
# ordinary ones, so the last, which goes through the launcher, shows that no other is on its way.
QUEUED, LAST = signal.SIGRTMIN, signal.SIGRTMIN + 1
PROGRAM = f"""
import os, signal
wanted = {{signal.SIGINT, signal.SIGTERM, {QUEUED}, {LAST}}}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp(), flush=True)
while True:
    print(signal.sigwaitinfo(wanted).si_signo, flush=True)
"""
COMMAND = [*sys.argv[1:], sys.executable, "-c", PROGRAM]
signal.alarm(60)


def received(launcher, lines):
    os.kill(launcher, LAST)
    return list(iter(lambda: int(lines.readline()), LAST))


def on_a_terminal():
    launcher, terminal = pty.fork()
    if launcher == 0:
        modes = termios.tcgetattr(0)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(0, termios.TCSANOW, modes)
        os.execv(COMMAND[0], COMMAND)
    with open(terminal) as lines:
        program, has_terminal = lines.readline().split()
        assert has_terminal == "True"
        assert received(launcher, lines) == []
        # Held back until the program has taken Ctrl-C, the launcher's copy could not merge with it.
        os.kill(launcher, signal.SIGSTOP)
        os.waitpid(launcher, os.WUNTRACED)
        os.write(terminal, b"\x03")
        assert int(lines.readline()) == signal.SIGINT
        os.kill(launcher, signal.SIGCONT)
        assert received(launcher, lines) == []
        os.killpg(launcher, QUEUED)
        assert received(launcher, lines) == [QUEUED]
        for number in (signal.SIGINT, signal.SIGTERM, QUEUED):
            os.kill(launcher, number)
            assert received(launcher, lines) == [number]
        os.kill(int(program), signal.SIGUSR1)
        assert os.waitstatus_to_exitcode(os.waitpid(launcher, 0)[1]) == -signal.SIGUSR1


def as_a_job():
    job = subprocess.Popen(COMMAND, stdout=subprocess.PIPE, text=True, preexec_fn=os.setpgrp)
    job.stdout.readline()
    assert received(job.pid, job.stdout) == []
    os.killpg(job.pid, signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
    os.killpg(job.pid, signal.SIGCONT)
    assert received(job.pid, job.stdout) == []
    job.kill()
    assert job.stdout.read() == "", "the program should have died with its launcher"


on_a_terminal()
as_a_job()
