import inspect
import threading
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ignite.engine import Engine, Events, create_supervised_trainer
from ignite.handlers import HandlersTimeProfiler

import loaderbench as lb
from tests.diagnosis.fake_clock import FakeClock


class SlowLoader:
    def __init__(self, clock, length=5, first=0.2, other=0.01, start=0.0):
        self.clock, self.length, self.next, self.other, self.start = clock, length, first, other, start

    def __len__(self):
        return self.length

    def __iter__(self):
        self.clock.spend(self.start)
        return self.batches()

    def batches(self):
        for batch in range(self.length):
            self.clock.spend(self.next)
            self.next = self.other
            yield batch


@pytest.fixture
def clock():
    return FakeClock()


def spent(profiler):
    return {name: seconds for name, seconds in profiler.seconds.items() if seconds}


def test_each_cost_lands_in_its_own_bucket_and_they_sum_to_the_wall_time(clock):
    profiler = lb.TimeProfiler(clock)

    def step(engine, batch):
        with profiler.section("transfer"):
            clock.spend(0.003)
        clock.spend(0.02)

    trainer, evaluator = Engine(step), Engine(lambda engine, batch: clock.spend(0.05))
    profiler.attach(trainer, evaluators=[evaluator])

    @trainer.on(Events.EPOCH_COMPLETED)
    def validate():
        evaluator.run([0, 1])
        clock.spend(0.001)

    @trainer.on(Events.ITERATION_COMPLETED(every=5))
    def log():
        clock.spend(0.007)

    trainer.run(SlowLoader(clock), max_epochs=2)
    expected = {"start-up": 0.2, "data": 0.09, "transfer": 0.03, "step": 0.2, "evaluation": 0.2}
    assert spent(profiler) == pytest.approx(expected | {"handler: validate": 0.002, "handler: log": 0.014})
    assert profiler.wall_seconds == pytest.approx(clock.now)
    assert str(profiler).splitlines()[-1].split() == ["total", "0.736", "s", "100.0%"]


def test_the_first_iter_is_start_up_and_later_ones_are_waiting(clock):
    trainer = Engine(lambda engine, batch: None)
    profiler = lb.TimeProfiler(clock).attach(trainer)
    trainer.run(SlowLoader(clock, first=0, other=0, start=1), max_epochs=3)
    assert spent(profiler) == {"start-up": 1, "data": 2}


@pytest.mark.skipif("max_iters" not in inspect.signature(Engine.run).parameters, reason="needs ignite 0.5.5")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 50), min_size=4, max_size=4), st.integers(1, 4), st.integers(1, 9), st.booleans())
def test_any_run_agrees_with_the_closed_form(costs, length, iterations, legacy):
    first, other, step, handler = costs
    clock = FakeClock()
    trainer = Engine(lambda engine, batch: clock.spend(step))
    trainer.interrupt_resume_enabled = not legacy
    trainer.add_event_handler(Events.GET_BATCH_STARTED | Events.ITERATION_STARTED, clock.spend, handler)
    profiler = lb.TimeProfiler(clock).attach(trainer)
    trainer.run(SlowLoader(clock, length, first, other), max_iters=iterations)
    seconds = profiler.seconds
    assert (seconds["start-up"], seconds["data"]) == (first, other * (iterations - 1))
    assert (seconds["step"], seconds["handler: FakeClock.spend"]) == (step * iterations, 2 * handler * iterations)
    assert profiler.wall_seconds == clock.now


@pytest.fixture
def queued(clock, monkeypatch):
    """The seconds of work that a GPU has yet to do."""
    queued = []

    def synchronize():
        clock.spend(sum(queued))
        queued.clear()

    streams = {1: SimpleNamespace(synchronize=synchronize)}  # asking for the idle GPU's stream is a KeyError
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda index: index)
    monkeypatch.setattr(torch.cuda, "current_stream", streams.__getitem__)
    return queued


def test_without_synchronising_steps_queue_up_and_each_reading_is_still_whole(clock, queued):
    trainer = Engine(lambda engine, batch: queued.append(0.5))
    profiler = lb.TimeProfiler(clock, synchronize=False).attach(trainer)
    depths = []
    walls = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: depths.append(len(queued)))
    trainer.add_event_handler(Events.EPOCH_COMPLETED(once=1), lambda: walls.append(profiler.wall_seconds))
    queued.append(9)  # launched before the run
    trainer.run(SlowLoader(clock, first=0, other=0), max_epochs=2)
    assert depths == [1, 2, 3, 4, 5] * 2
    assert [*walls, profiler.wall_seconds] == [2.5, 5]


def test_work_launched_on_a_gpu_is_charged_to_the_step_not_to_whoever_waits_next(clock, queued):
    trainer = Engine(lambda engine, batch: queued.append(0.5))
    trainer.add_event_handler(
        Events.ITERATION_COMPLETED, torch.cuda.current_stream(1).synchronize
    )  # as loss.item() does
    profiler = lb.TimeProfiler(clock).attach(trainer)
    queued.append(9)  # launched before the run
    trainer.run(SlowLoader(clock, first=0.001, other=0.001))
    assert spent(profiler) == pytest.approx({"start-up": 0.001, "data": 0.004, "step": 2.5})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_cuda_step_is_charged_to_the_step():
    matrix = torch.randn(4096, 4096, device="cuda")
    trainer = Engine(lambda engine, batch: matrix @ matrix @ matrix)
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: trainer.state.output[0, 0].item())
    profiler = lb.TimeProfiler().attach(trainer)
    trainer.run(range(50))
    assert max(profiler.seconds, key=profiler.seconds.get) == "step"


def test_it_agrees_with_ignites_own_profiler_on_the_same_run(clock, monkeypatch):
    monkeypatch.setattr("ignite.handlers.timing.perf_counter", clock)
    trainer = Engine(lambda engine, batch: clock.spend(0.02))

    @trainer.on(Events.EPOCH_COMPLETED)
    def save():
        clock.spend(0.1)

    theirs = HandlersTimeProfiler()
    theirs.attach(trainer)
    ours = lb.TimeProfiler(clock).attach(trainer)
    trainer.run(SlowLoader(clock), max_epochs=2)
    totals, seconds = {row[0].rpartition(".")[2]: row[2] for row in theirs.get_results()}, ours.seconds
    assert totals["Processing"] == pytest.approx(seconds["step"]) == 0.2
    assert totals["Dataflow"] == pytest.approx(seconds["start-up"] + seconds["data"]) == 0.29
    assert totals["save"] == pytest.approx(seconds["handler: save"]) == 0.2
    assert trainer.has_event_handler(save)


def test_a_second_run_starts_afresh_and_an_interrupted_one_goes_on(clock):
    trainer = Engine(lambda engine, batch: clock.spend(1))
    profiler = lb.TimeProfiler(clock).attach(trainer)
    trainer.run(range(7))
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=2), Engine.interrupt)
    trainer.run(range(7))
    assert spent(profiler) == {"step": 2}
    clock.spend(100)
    trainer.run(range(7))
    assert spent(profiler) == {"step": 7}


def test_handlers_can_be_found_removed_and_added_during_a_run(clock):
    trainer = Engine(lambda engine, batch: None)

    def early():
        clock.spend(1)

    def late():
        clock.spend(10)

    every_other = Events.ITERATION_COMPLETED(every=2)
    handle = trainer.add_event_handler(every_other, early)

    @trainer.on(Events.EPOCH_COMPLETED(once=1))
    def swap():
        assert trainer.has_event_handler(early)
        handle.remove()
        trainer.add_event_handler(every_other, late)

    profiler = lb.TimeProfiler(clock).attach(trainer)
    trainer.run(range(4), max_epochs=2)
    assert spent(profiler) == {"handler: early": 2, "handler: late": 20}


def test_an_error_passes_through_and_detaching_leaves_the_engine_as_it_was(clock):
    def step(engine, batch):
        clock.spend(1)
        raise KeyError("bad batch")

    trainer = Engine(step)
    trainer.add_event_handler(Events.STARTED, clock.spend, 2)
    attributes, handlers = dict(vars(trainer)), list(trainer._event_handlers[Events.STARTED])
    profiler = lb.TimeProfiler(clock).attach(trainer)
    with pytest.raises(KeyError, match="bad batch"):
        trainer.run([0])
    profiler.detach()
    assert spent(profiler) == {"step": 1, "handler: FakeClock.spend": 2}
    assert vars(trainer).keys() == attributes.keys() and trainer._process_function is step
    assert trainer._event_handlers[Events.STARTED] == handlers


def test_a_section_outside_the_run_or_on_another_thread_counts_nothing(clock):
    profiler = lb.TimeProfiler(clock)
    elsewhere = profiler.section("elsewhere")(lambda: clock.spend(1))

    def step(engine, batch):
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()

    trainer = Engine(step)
    profiler.attach(trainer)
    elsewhere()
    trainer.run([0])
    assert spent(profiler) == {"step": 1}


def test_ignites_ready_made_trainer_can_have_its_transfer_timed(clock):
    profiler = lb.TimeProfiler(clock)

    @profiler.section("transfer")
    def prepare_batch(batch, device, non_blocking):
        clock.spend(1)
        return batch

    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    trainer = create_supervised_trainer(model, optimizer, torch.nn.MSELoss(), prepare_batch=prepare_batch)
    profiler.attach(trainer)
    trainer.run([(torch.ones(1, 2), torch.ones(1, 2))] * 3)
    assert spent(profiler) == {"transfer": 3}


def test_misuse_is_refused_with_the_fix():
    with pytest.raises(TypeError, match="Pass the trainer"):
        lb.TimeProfiler().attach(object())
    profiler = lb.TimeProfiler().attach(Engine(lambda engine, batch: None))
    with pytest.raises(RuntimeError, match="detach"):
        profiler.attach(Engine(lambda engine, batch: None))
