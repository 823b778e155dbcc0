# Each target installs what it needs into .deps. CONTRIBUTING.md lists them.
PRESET ?= release
PREFIX ?= $(HOME)/.local
PYTHON ?= python3
JOBS ?= $(shell nproc)

BUILD := $(if $(filter bundle,$(PRESET)),.build-bundle,build$(if $(filter-out release,$(PRESET)),/$(PRESET)))
TOOLS := $(CURDIR)/.deps/build/bin
LINT := $(CURDIR)/.deps/lint/bin
LEROBOT := PYTHONPATH=tests HF_HUB_OFFLINE=1 .deps/lerobot/bin/python
PYTEST := .deps/test/bin/python -m pytest -n $(JOBS) --dist worksteal --durations 10
SANITIZERS := $(if $(filter sanitizers,$(PRESET)),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -Wno-error)
CPP_FILES = $(shell find include src python tests bench examples -name '*.cpp' -o -name '*.c' -o -name '*.h' -o -name '*.cu')

export PYTHONNOUSERSITE := 1
# Another environment's flags would mix its libraries into the build.
unexport CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_PREFIX_PATH PYTHONPATH

.PHONY: all configure data torch torch-for-tests cuda-build ascend-build test-buckets demo sim libero gym train-demo train-smolvla test-gym test test-libero test-arm test-x86 test-packages test-lerobot test-lerobot-adapter test-lerobot-commands test-msprobe \
  sanitize sanitize-build sanitize-core sanitize-server sanitize-threads fuzz install wheel archive site \
  lint format bench bench-profiles bench-porting bench-rollout bench-serve bench-training bench-default-training bench-operators gpu-kit test-gpu-check bench-trained fixtures test-upstream-training check-groot-oracle clean
.NOTPARALLEL:

all: configure
	@$(TOOLS)/cmake --build --preset $(PRESET) -j $(JOBS) --target sinew_cli sinew

env-%:
	@tools/setup/setup_env.sh $*

configure: env-build
	@mkdir -p $(BUILD)
	@# A new or moved environment invalidates all that CMake found.
	@cmp -s .deps/build/.installed $(BUILD)/.configured || rm -f $(BUILD)/CMakeCache.txt $(BUILD)/.configured
	@[ $(BUILD)/.configured -nt CMakePresets.json ] || \
	  { $(TOOLS)/cmake --preset $(PRESET) --log-level=WARNING && cp .deps/build/.installed $(BUILD)/.configured; }

demo: sim
	@rm -rf build/demo
	@$(BUILD)/bin/sinew eval demo --env tabletop --episodes 30 --videos 1 --output build/demo

# The simulators. The command finds them by these links.
sim libero gym: %: all env-%
	@mkdir -p $(BUILD)/lib/sinew-sim
	@ln -sfn "$(CURDIR)/.deps/$@" $(BUILD)/lib/sinew-sim/$@
	$(if $(filter libero,$@),@PYTHONPATH=python .deps/libero/bin/python tools/setup/get_libero_assets.py $(if $(LIBERO_ASSETS),"$(LIBERO_ASSETS)"))

train-demo: sim data torch-for-tests
	tools/demo/train_demo.sh $(BUILD)

train-smolvla: sim data torch-for-tests env-lerobot
	tools/demo/train_smolvla.sh $(BUILD)

test: configure env-test env-browser
	$(TOOLS)/cmake --build --preset $(PRESET) -j $(JOBS)
	@$(MAKE) --no-print-directory data sim
	$(TOOLS)/ctest --preset $(PRESET) -j $(JOBS)
	$(if $(filter release,$(PRESET)),@$(MAKE) --no-print-directory site)
	@$(MAKE) --no-print-directory torch-for-tests
	SINEW_BUILD=$(BUILD) $(PYTEST)

# The readers of datasets.
data: all env-data
	PATH="$(TOOLS):$$PATH" CXX=g++ CXXFLAGS="-Werror $(SANITIZERS)" CMAKE_CXX_COMPILER_LAUNCHER="$(CURDIR)/tools/build/ccache.sh" \
	  $(BUILD)/bin/sinew build-data --prefix .deps/data \
	  --work $(BUILD)/data-$$(cat .deps/build/.installed .deps/data/.installed | cksum | cut -d' ' -f1)

# The torch back end, for the PyTorch of $(PYTHON). The compiler is the system's, as PyTorch's own is.
torch: all
	PATH="$$PATH:$(TOOLS)" $(BUILD)/bin/sinew build-torch --python "$(PYTHON)" $(TORCH_ARGS)

torch-for-tests: all env-test env-ascend
	tools/build/build_torch_for_tests.sh $(BUILD) $(JOBS)

# It uses the compiler that `make torch` would take, and fails if a kernel spills registers.
cuda-build: all env-cuda
	PATH="$$PATH:$(TOOLS)" NVCC_APPEND_FLAGS=-Xptxas=--warning-as-error SINEW_TORCH=build/torch/cuda $(BUILD)/bin/sinew build-torch --python .deps/cuda/bin/python
	SINEW_TORCH=build/torch/cuda $(BUILD)/bin/sinew doctor

# Runs every reference case on both mock devices, in every bucket that holds it. `make test` runs only a few of the cases.
test-buckets: site torch-for-tests
	SINEW_TEST_ALL_CASES=1 $(PYTEST) tests/e2e/devices/test_buckets.py

ascend-build: site torch-for-tests
	SINEW_TEST_310P=1 $(PYTEST) tests/e2e/devices/test_torch_devices.py -k 310p

# The Python package, installed into build/site for the tests.
site: env-build env-test
	.deps/test/bin/python -m pip install --quiet --root-user-action ignore --no-deps --no-build-isolation --upgrade \
	  --target build/site .

test-packages: wheel archive env-sim
	tools/checks/test_packages.sh "$(PYTHON)" $(FROM_GIT)

test-lerobot-adapter: site env-lerobot
	PYTHONPATH=build/site:tests HF_HUB_OFFLINE=1 .deps/lerobot/bin/python tools/checks/check_lerobot_adapter.py

test-lerobot-commands: site data sim torch-for-tests env-lerobot env-lerobot-new env-lerobot-0.6
	SINEW_TEST_LEROBOT=1 $(PYTEST) tests/e2e/lerobot

test-gym: gym env-test env-lerobot-new
	SINEW_TEST_GYM=1 $(PYTEST) tests/e2e/lerobot/test_lerobot_eval.py

test-lerobot: test-lerobot-adapter test-lerobot-commands data torch-for-tests env-lerobot-new
	$(LEROBOT) tools/checks/check_lerobot_training.py
	$(PYTEST) tests/e2e/porting/test_dump.py tests/e2e/porting/test_scan.py tests/e2e/families -k "lerobot or preprocessing"

test-msprobe: all env-test env-msprobe
	.deps/test/bin/python -m pytest tests/e2e/porting/test_diff.py -k msprobe

test-libero: libero env-test env-lerobot
	SINEW_TEST_LIBERO=1 SINEW_BUILD=$(BUILD) $(PYTEST) tests/e2e/evaluation/test_libero.py

test-arm: env-build env-arm
	tools/checks/test_emulated.sh arm $(JOBS)

test-x86: env-build
	$(if $(BOCHS),,$(error give BOCHS=a folder in which Bochs 3 was built with AMX))
	tools/checks/test_emulated.sh x86 $(JOBS) "$(BOCHS)"

sanitize:
	@$(MAKE) --no-print-directory test PRESET=sanitizers

sanitize-build:
	@$(MAKE) --no-print-directory configure PRESET=sanitizers
	$(TOOLS)/cmake --build --preset sanitizers -j $(JOBS) --target sinew_tests sinew_cli

# CI has time for two parts of `make sanitize`: the C++ tests that need no module, and the server's tests.
sanitize-core: sanitize-build
	$(TOOLS)/ctest --preset sanitizers -j $(JOBS) --exclude-regex LeRobotsDataset

sanitize-server: sanitize-build env-test
	SINEW_BUILD=build/sanitizers $(PYTEST) tests/e2e/serving

sanitize-threads: env-test
	@$(MAKE) --no-print-directory all PRESET=threads
	SINEW_BUILD=build/threads TSAN_OPTIONS="halt_on_error=1 suppressions=$(CURDIR)/tests/sanitizers/tsan.supp" \
	  $(PYTEST) tests/e2e/serving

fuzz: data env-fuzz env-test
	@$(MAKE) --no-print-directory configure PRESET=fuzz
	$(TOOLS)/cmake --build --preset fuzz -j $(JOBS) --target sinew_fuzzer
	PYTHONPATH=tests .deps/test/bin/python tools/fuzz/fuzz.py --jobs $(JOBS) $(FUZZ_ARGS)

wheel:
	$(PYTHON) -m pip wheel --no-deps --wheel-dir dist .

archive:
	@$(MAKE) --no-print-directory configure PRESET=bundle
	$(TOOLS)/cmake --build --preset bundle -j $(JOBS)
	rm -rf .build-bundle/sinew
	$(TOOLS)/cmake --install .build-bundle --strip --prefix "$(CURDIR)/.build-bundle/sinew"
	@mkdir -p dist
	tar -czf .build-bundle/sinew.tar.gz --owner 0 --group 0 -C .build-bundle sinew
	mv .build-bundle/sinew.tar.gz "dist/$$(.build-bundle/bin/sinew --version | tr ' ' -)-linux-$$(uname -m).tar.gz"

install: all
	$(TOOLS)/cmake --install $(BUILD) --prefix "$(PREFIX)"

lint: configure env-lint env-test env-ascend env-data
	$(LINT)/python tools/lint/check_layers.py
	$(LINT)/ruff format --check
	$(LINT)/ruff check
	$(LINT)/mypy
	@$(LINT)/clang-format --dry-run --Werror $(CPP_FILES)
	@$(LINT)/python tools/lint/clang_tidy.py --jobs $(JOBS) $(filter %.cpp,$(CPP_FILES))

format: env-lint
	$(LINT)/ruff check --fix-only --quiet
	$(LINT)/ruff format --quiet
	@$(LINT)/clang-format -i $(CPP_FILES)

bench: all site
	PYTHONPATH=tests .deps/test/bin/python bench/compare.py $(BENCH_ARGS); status=$$?; \
	  $(if $(BENCH_ARGS),,for part in training profiles porting; do $(MAKE) --no-print-directory bench-$$part || status=1; done;) exit $$status

bench-profiles: all env-test
	PYTHONPATH=tests .deps/test/bin/python bench/profiles.py $(BENCH_ARGS)

bench-porting: all env-test
	PYTHONPATH=tests .deps/test/bin/python bench/porting.py $(BENCH_ARGS)

bench-default-training: data torch-for-tests
	PYTHONPATH=tests .deps/test/bin/python bench/default_training.py $(BENCH_ARGS)

bench-training: data torch-for-tests
	PYTHONPATH=tests .deps/test/bin/python bench/training.py $(BENCH_ARGS); status=$$?; \
	  $(MAKE) --no-print-directory bench-default-training BENCH_ARGS= && exit $$status

bench-delay: all sim env-test
	PYTHONPATH=tests .deps/test/bin/python bench/delay.py $(BENCH_ARGS)

bench-rollout: all site env-lerobot-new
	.deps/test/bin/python bench/rollout.py $(BENCH_ARGS)

bench-serve: all env-test
	PYTHONPATH=tests .deps/test/bin/python bench/serving.py $(BENCH_ARGS)

bench-operators: site torch-for-tests
	PYTHONPATH=build/site:tests .deps/test/bin/python bench/operator_counts.py

gpu-kit: archive env-lerobot
	.deps/lerobot/bin/python bench/gpu_kit.py $(KIT_ARGS)

# As on a bare machine: the system's tools, and a Python with only PyTorch, NumPy and Pillow.
test-gpu-check: env-cuda
	@$(MAKE) --no-print-directory gpu-kit KIT_ARGS="--thin --output build/gpu-kit/thin.tar.xz"
	PYTHON=.deps/cuda/bin/python bench/gpu_check --kit build/gpu-kit/thin.tar.xz --device cpu --runs 3 --seconds 1800 $(BENCH_ARGS)

bench-trained: configure env-lerobot
	@$(TOOLS)/cmake --build --preset $(PRESET) -j $(JOBS) --target linear_module
	.deps/lerobot/bin/python bench/trained.py $(BENCH_ARGS)

fixtures: env-test env-lerobot env-lerobot-new env-openpi
	$(if $(and $(OPENPI),$(ISAAC_GROOT),$(ISAAC_GROOT_N1_6)),,$(error give checkouts as OPENPI, ISAAC_GROOT (N1.7) and ISAAC_GROOT_N1_6))
	$(LEROBOT) tests/data/generators/make_fixtures.py
	$(LEROBOT) tests/data/generators/make_dataset_fixtures.py
	PYTHONPATH=tests HF_HUB_OFFLINE=1 .deps/lerobot-new/bin/python tests/data/generators/make_rtc_fixtures.py
	PYTHONPATH=tests .deps/lerobot/bin/python tests/data/generators/make_lerobot_releases.py "$(OPENPI)"
	PYTHONPATH=tests .deps/openpi/bin/python tests/data/generators/make_openpi_fixtures.py "$(OPENPI)"
	PYTHONPATH=tests .deps/test/bin/python tests/data/generators/make_groot_case.py
	PYTHONPATH=tests .deps/test/bin/python tests/data/generators/make_family_fixtures.py "$(ISAAC_GROOT)"
	PYTHONPATH=tests HF_HUB_OFFLINE=1 .deps/lerobot-new/bin/python tests/data/generators/make_training_fixtures.py
	PYTHONPATH=tests .deps/test/bin/python tests/data/generators/make_groot_training_fixtures.py "$(ISAAC_GROOT_N1_6)" "$(ISAAC_GROOT)"

test-upstream-training: site data torch-for-tests env-groot env-lerobot-new
	$(if $(and $(ISAAC_GROOT),$(ISAAC_GROOT_N1_6)),,$(error give ISAAC_GROOT=a checkout of N1.7, and ISAAC_GROOT_N1_6=one of N1.6))
	ISAAC_GROOT_N1_7="$(ISAAC_GROOT)" ISAAC_GROOT_N1_6="$(ISAAC_GROOT_N1_6)" \
	  $(PYTEST) tests/e2e/training/test_train_groot.py tests/e2e/training/test_dataset_oddities.py

check-groot-oracle: env-groot
	$(if $(ISAAC_GROOT),,$(error give ISAAC_GROOT=a checkout of Isaac-GR00T N1.6, and if you like one without letterboxing))
	PYTHONPATH=tests .deps/groot/bin/python tests/oracles/upstream/groot_peer.py $(ISAAC_GROOT)

clean:
	rm -rf build .build-* dist
