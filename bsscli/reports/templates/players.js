// All players share one playback position, and one audio element plays at a time.
const main = document.querySelector("main");
const durationSeconds = Number(main.dataset.seconds);
const players = [...main.querySelectorAll(".player")];
const sliders = main.querySelectorAll(".seekable");
const transport = main.querySelector(".transport");
const arrowStepSeconds = Math.min(5, durationSeconds / 20);
const DAMAGE_PREROLL_SECONDS = 1;

let activePlayer = players[0];
let activeAudio = getAudio(activePlayer);
// An element that has not loaded, or has failed, has no usable currentTime, so the position is kept here.
let positionSeconds = 0;
let animationFrame = 0;

function getStage(player) {
  return player.querySelector("input:checked").value;
}

function getAudio(player) {
  return document.getElementById(player.dataset[getStage(player)]);
}

function isPlaying() {
  return !activeAudio.paused && !activeAudio.error;
}

function updatePosition() {
  if (isPlaying() && activeAudio.readyState >= HTMLMediaElement.HAVE_METADATA) positionSeconds = activeAudio.currentTime;
  return positionSeconds;
}

function seekTo(seconds) {
  positionSeconds = Math.min(Math.max(seconds, 0), durationSeconds);
  activeAudio.currentTime = positionSeconds;
  renderState();
}

function pausePlayback() {
  updatePosition();
  activeAudio.pause();
  renderState();
}

function selectPlayer(player) {
  pausePlayback();
  activePlayer = player;
  activeAudio = getAudio(player);
  renderState();
}

function startPlayback(player, seconds = updatePosition()) {
  selectPlayer(player);
  if (activeAudio.error) activeAudio.load(); // the file may have been restored since it failed
  seekTo(seconds < durationSeconds ? seconds : 0);
  // A pause rejects this promise, and so does a failure, which the error event reports.
  activeAudio.play().catch(() => {});
  renderState();
}

function togglePlayback(player) {
  if (isPlaying() && player === activePlayer) pausePlayback();
  else startPlayback(player);
}

function applyStage(player) {
  if (isPlaying()) startPlayback(player);
  else selectPlayer(player);
}

function toggleStage(player) {
  player.querySelector("input:not(:checked)").checked = true;
  applyStage(player);
}

function playNextTurn(player, startColumns) {
  const starts = startColumns.map((column) => (durationSeconds * column) / main.dataset.columnCount);
  const threshold = updatePosition() + 0.01; // currentTime is rounded, so it can be just before the current turn
  startPlayback(player, starts.find((start) => start > threshold) ?? starts[0]);
}

function formatTime(seconds) {
  const rounded = seconds < durationSeconds ? Math.floor(seconds) : Math.round(seconds);
  return new Date(1000 * rounded).toISOString().slice(11, 19).replace(/^0(0:0?)?/, "");
}

function renderPosition() {
  cancelAnimationFrame(animationFrame);
  const seconds = updatePosition();
  main.style.setProperty("--position", `${(100 * seconds) / durationSeconds}%`);
  document.getElementById("position").textContent = formatTime(seconds);
  for (const slider of sliders) {
    slider.ariaValueNow = seconds.toFixed(2);
    slider.ariaValueText = formatTime(seconds);
  }
  if (isPlaying()) animationFrame = requestAnimationFrame(renderPosition);
}

function renderState() {
  for (const player of players) {
    player.classList.toggle("active", player === activePlayer);
    player.querySelector(".play").ariaPressed = player === activePlayer && isPlaying();
    const audio = getAudio(player);
    const notice = player.querySelector(".error");
    notice.hidden = !audio.error;
    notice.textContent = audio.error
      ? `This browser cannot play ${decodeURIComponent(audio.getAttribute("src"))}. ` +
        "Check that the file is in the directory of this page, or open it in an audio editor."
      : "";
  }
  transport.style.setProperty("--color", activePlayer.style.getPropertyValue("--color"));
  transport.querySelector(".play").ariaPressed = isPlaying();
  const [title, status] = document.getElementById("selection").children;
  title.textContent = activePlayer.querySelector("h3").textContent;
  status.textContent = activeAudio.error ? "cannot be played" : getStage(activePlayer);
  renderPosition();
}

function hasModifier(event) {
  return event.altKey || event.ctrlKey || event.metaKey;
}

function handleSliderKey(event, player) {
  if (hasModifier(event)) return;
  const offsetSeconds = {
    ArrowLeft: -arrowStepSeconds,
    ArrowDown: -arrowStepSeconds,
    ArrowRight: arrowStepSeconds,
    ArrowUp: arrowStepSeconds,
    PageDown: -durationSeconds / 10,
    PageUp: durationSeconds / 10,
    Home: -durationSeconds,
    End: durationSeconds,
  }[event.key];
  if (offsetSeconds) seekTo(updatePosition() + offsetSeconds);
  else if (event.key === " " || event.key === "Enter") togglePlayback(player);
  else return;
  event.preventDefault();
}

for (const slider of sliders) {
  const ownPlayer = slider.closest(".player");
  slider.addEventListener("keydown", (event) => handleSliderKey(event, ownPlayer ?? activePlayer));
  slider.addEventListener("click", (event) => {
    const bounds = slider.getBoundingClientRect();
    const lanePlayer = players.find((player) => player.id === event.target.closest(".lane")?.dataset.player);
    const seconds = (durationSeconds * (event.clientX - bounds.left)) / bounds.width;
    startPlayback(ownPlayer ?? lanePlayer ?? activePlayer, seconds);
  });
}

for (const player of players) {
  player.querySelector(".play").addEventListener("click", () => togglePlayback(player));
  player.addEventListener("change", () => applyStage(player));
  player.querySelector(".next-turn")?.addEventListener("click", (event) => {
    playNextTurn(player, event.target.dataset.starts.split(" "));
  });
}

for (const button of main.querySelectorAll("[data-start]")) {
  button.addEventListener("click", () => startPlayback(activePlayer, button.dataset.start - DAMAGE_PREROLL_SECONDS));
}

for (const audio of document.querySelectorAll("audio")) {
  // The system's media keys also start and pause an element.
  audio.addEventListener("play", () => {
    if (audio !== activeAudio) audio.pause();
    renderState();
  });
  audio.addEventListener("pause", renderState);
  audio.addEventListener("error", renderState);
  audio.addEventListener("timeupdate", renderPosition); // a hidden tab gets no animation frames
  audio.addEventListener("ended", () => {
    if (audio === activeAudio) positionSeconds = durationSeconds;
    renderState();
  });
}

main.addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() === "b" && !hasModifier(event)) toggleStage(activePlayer);
});

transport.querySelector(".play").addEventListener("click", () => togglePlayback(activePlayer));
renderState();
