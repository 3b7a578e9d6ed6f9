"""Import this before Norse 1.1, which cannot be imported on a torch that no longer has TorchScript.

Norse scripts only its correlation sensor and its filters, which work as plain functions too.
"""

import torch

if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function
