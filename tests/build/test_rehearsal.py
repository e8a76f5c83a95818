import gc

import pytest

import recsim
from recsim.build.rehearsal import rehearse
from recsim.runtime.jit.dispatcher import Kernel


def signatures():
    kernels = [one for one in gc.get_objects() if type(one) is Kernel]
    return {(kernel.__name__, types) for kernel in kernels for types in kernel.signatures}


@pytest.mark.slow
def test_the_rehearsal_compiles_only_what_a_default_build_uses():
    recsim.fit(recsim.demo.shop().ratings)
    used = signatures()
    rehearse()
    assert signatures() - used == set()
