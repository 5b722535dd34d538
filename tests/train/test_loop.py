import pytest
import torch

import latticework as lw
from latticework.train.loop import Course, Minibatch, Training
from latticework.train.output import Output
from latticework.train.process_group import alone

pytestmark = pytest.mark.usefixtures("one_thread")
CPU = torch.device("cpu")


class Regression(Course):
    """It raises `error` when step `failing` is asked for."""

    epoch_steps, weight_decay, largest_norm = (3, 2, 4), 0.1, 1.0

    def __init__(self, failing=None, error=KeyboardInterrupt):
        self.network = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(8, 1))
        self.failing, self.error, self.taken = failing, error, []

    def learning_rate(self, progress):
        return 0.1 * (1 - progress)

    def steps(self, epoch, first):
        for step in range(sum(self.epoch_steps[:epoch]) + first, sum(self.epoch_steps[: epoch + 1])):
            if step == self.failing:
                raise self.error
            self.taken.append(step)
            yield [Minibatch(torch.arange(32.0).view(4, 8).add(step).sin(), 4, step)]

    def loss(self, network, data):
        return (network(data) - data[:, :1]).square().sum()


def train(folder, **options):
    with alone(CPU) as group:
        course = Regression(**options)
        Training(course, group, Output(folder, False), "job").run()
    return course


@pytest.mark.parametrize("has_history", [True, False], ids=["current", "first release"])
def test_a_checkpoint_resumes_to_the_same_weights(tmp_path, has_history):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "killed", failing=7)
    if not has_history:
        output = Output(tmp_path / "killed", False)
        arrays, _ = output.resume("job")
        del arrays["losses"], arrays["error_rates"]
        output.save("job", arrays, {"done": 2})
    resumed, unbroken = train(tmp_path / "killed"), train(tmp_path / "unbroken")
    assert resumed.taken == [5, 6, 7, 8]
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory. Tried\nto"), RuntimeError("MPS backend out of memory")],
)
def test_a_full_device_is_a_clear_error_and_the_callers_random_state_stays(tmp_path, error):
    state = torch.get_rng_state()
    with pytest.raises(lw.LatticeworkError, match=r"^training ran out of memory on cpu;.*--device$"):
        train(tmp_path, failing=4, error=error)
    assert torch.get_rng_state().equal(state)
    assert train(tmp_path).taken[0] == 3
