import subprocess
import sys


def importing(module):
    def work():
        subprocess.run([sys.executable, "-c", f"import {module}"], check=True)
        return 1

    return work
