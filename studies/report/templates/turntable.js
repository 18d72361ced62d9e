// The jaw in 3D, painted pixel by pixel with a depth buffer, so that it needs no WebGL.
(() => {
  const box = document.getElementById("turntable");
  if (!box) return;
  const scene = JSON.parse(document.getElementById("scene").textContent);
  const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (each) => each.charCodeAt(0)).buffer);
  const points = Float32Array.from(unpack(scene.points, Int16Array), (each) => each / scene.steps_per_mm);
  const normals = unpack(scene.normals, Int8Array), triangles = unpack(scene.triangles, Uint16Array);
  const colours = Object.fromEntries(Object.entries(scene.colours).map(([name, text]) => [name, unpack(text, Uint8Array)]));
  colours.Bone = Float32Array.from(points, (_, index) => scene.bone[index % 3]);

  const canvas = box.querySelector("canvas"), pen = canvas.getContext("2d"), { width, height } = canvas;
  const image = pen.createImageData(width, height), nearest = new Float32Array(width * height);
  const seen = new Float32Array(points.length), lit = new Float32Array(points.length);
  const ticked = (name) => box.querySelector(`[name=${name}]:checked`);
  const dot = (axis, values, at = 0) => axis[0] * values[at] + axis[1] * values[at + 1] + axis[2] * values[at + 2];
  let turn = -50, tilt = 15, pointer = null, waiting = false;

  // A sphere round all that is shown, so that turning never changes the scale.
  function bounds() {
    const lines = ["muscles", "arrows"].filter(ticked).flatMap((name) => scene[name].flatMap((each) => each.ends));
    const all = [...scene.landmarks.map((each) => each.at), ...lines];
    const centre = [0, 1, 2].map((k) => (Math.min(...all.map((at) => at[k])) + Math.max(...all.map((at) => at[k]))) / 2);
    return { centre, radius: Math.max(...all.map((at) => Math.hypot(...at.map((value, k) => value - centre[k])))) };
  }

  // The jaw frame has x forward, y to the patient's left and z up.
  function camera() {
    const [a, b] = [turn, tilt].map((degrees) => (degrees * Math.PI) / 180);
    const right = [-Math.sin(a), Math.cos(a), 0];
    const up = [-Math.sin(b) * Math.cos(a), -Math.sin(b) * Math.sin(a), Math.cos(b)];
    const toward = [Math.cos(b) * Math.cos(a), Math.cos(b) * Math.sin(a), Math.sin(b)];
    const { centre, radius } = bounds(), scale = (0.51 * height) / radius;
    const x = width / 2 - scale * dot(right, centre), y = height / 2 + scale * dot(up, centre);
    const project = (values, at) => [x + scale * dot(right, values, at), y - scale * dot(up, values, at), dot(toward, values, at)];
    return { right, up, toward, scale, project };
  }

  function paintBone({ right, up, toward, project }, colour) {
    const light = [0, 1, 2].map((k) => -0.35 * right[k] + 0.55 * up[k] + 0.76 * toward[k]);
    for (let at = 0; at < points.length; at += 3) {
      seen.set(project(points, at), at);
      const shade = 0.3 + (0.5 * Math.max(0, dot(light, normals, at)) + 0.24 * Math.abs(dot(toward, normals, at))) / 127;
      for (let band = 0; band < 3; band++) lit[at + band] = shade * colour[at + band];
    }
    const pixels = image.data.fill(0);
    nearest.fill(-Infinity);
    for (let corner = 0; corner < triangles.length; corner += 3) {
      const a = 3 * triangles[corner], b = 3 * triangles[corner + 1], c = 3 * triangles[corner + 2];
      const ax = seen[a], ay = seen[a + 1], bx = seen[b], by = seen[b + 1], cx = seen[c], cy = seen[c + 1];
      const area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax);
      if (area >= 0) continue; // it faces away
      const left = Math.max(0, Math.ceil(Math.min(ax, bx, cx))), last = Math.min(width - 1, Math.max(ax, bx, cx));
      const bottom = Math.min(height - 1, Math.max(ay, by, cy));
      for (let y = Math.max(0, Math.ceil(Math.min(ay, by, cy))); y <= bottom; y++) {
        for (let x = left; x <= last; x++) {
          const ofA = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area;
          const ofB = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area, ofC = 1 - ofA - ofB;
          const depth = ofA * seen[a + 2] + ofB * seen[b + 2] + ofC * seen[c + 2], pixel = y * width + x;
          if (Math.min(ofA, ofB, ofC) < -1e-6 || depth < nearest[pixel]) continue;
          nearest[pixel] = depth;
          for (let band = 0; band < 3; band++) pixels[4 * pixel + band] = ofA * lit[a + band] + ofB * lit[b + band] + ofC * lit[c + band];
          pixels[4 * pixel + 3] = 255;
        }
      }
    }
    pen.putImageData(image, 0, 0);
  }

  // Landmarks lie on the full surface, and so up to this many mm inside the simplified one.
  const hidden = ([x, y, depth]) => nearest[Math.round(y) * width + Math.round(x)] > depth + 2.5;

  // Faint all the way, and solid where no bone is in front.
  function line(from, to, colour, thickness) {
    const at = (share) => from.map((value, k) => value + share * (to[k] - value));
    const stroke = (pieces, alpha) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: thickness, globalAlpha: alpha, lineCap: "round" }).beginPath();
      for (const [start, end] of pieces) pen.moveTo(start[0], start[1]), pen.lineTo(end[0], end[1]);
      pen.stroke();
    };
    stroke([[from, to]], 0.18);
    stroke(Array.from({ length: 60 }, (_, k) => [at(k / 60), at((k + 1) / 60)]).filter(([start]) => !hidden(start)), 1);
  }

  function label(text, x, y) {
    Object.assign(pen, { font: "20px sans-serif", textAlign: "center", globalAlpha: 1, lineWidth: 5, lineJoin: "round" });
    Object.assign(pen, { strokeStyle: "#fff", fillStyle: "#22303c" }).strokeText(text, x, Math.max(y, 20));
    pen.fillText(text, x, Math.max(y, 20));
  }

  function drawArrow([tail, tip], text) {
    const angle = Math.atan2(tip[1] - tail[1], tip[0] - tail[0]);
    Object.assign(pen, { strokeStyle: "#22303c", lineWidth: 4, globalAlpha: 1 }).beginPath();
    for (const [x, y] of [tail, ...[-0.4, 0.4].map((by) => [tip[0] - 20 * Math.cos(angle + by), tip[1] - 20 * Math.sin(angle + by)])]) {
      pen.moveTo(x, y), pen.lineTo(tip[0], tip[1]);
    }
    pen.stroke();
    label(text, tail[0], tail[1] - 10);
  }

  function drawLandmarks(project) {
    const at = Object.fromEntries(scene.landmarks.map((each) => [each.name, project(each.at)]));
    for (const [from, to] of scene.lengths) line(at[from], at[to], "#0072b2", 2.5);
    for (const { name, given } of scene.landmarks) {
      Object.assign(pen, { fillStyle: given ? "#009e73" : "#d55e00", strokeStyle: "#fff", lineWidth: 1.5 }).beginPath();
      pen.globalAlpha = hidden(at[name]) ? 0.25 : 1;
      pen.arc(at[name][0], at[name][1], 6.5, 0, 2 * Math.PI), pen.fill(), pen.stroke();
    }
    const near = Object.entries(at).filter(([, [x, y]]) => pointer && Math.hypot(x - pointer[0], y - pointer[1]) < 16);
    for (const [name, [x, y]] of near.sort((a, b) => b[1][2] - a[1][2]).slice(0, 1)) label(name.replaceAll("_", " "), x, y - 14);
  }

  function draw() {
    waiting = false;
    const view = camera(), ends = (each) => each.ends.map((at) => view.project(at)), colour = ticked("colour").value;
    document.getElementById("region-key").hidden = colour !== "Regions";
    paintBone(view, colours[colour]);
    if (ticked("muscles")) for (const each of scene.muscles) line(...ends(each), "#c0392b", 1 + 7 * each.share);
    if (ticked("landmarks")) drawLandmarks(view.project);
    if (ticked("arrows")) for (const each of scene.arrows) drawArrow(ends(each), each.label);
    Object.assign(pen, { fillStyle: "#22303c", globalAlpha: 1 }).fillRect(70 - 10 * view.scale, height - 20, 20 * view.scale, 3);
    label("20 mm", 70, height - 30);
  }

  function turnTo(newTurn, newTilt) {
    [turn, tilt] = [newTurn, Math.max(-90, Math.min(90, newTilt))];
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    const before = pointer;
    pointer = [event.offsetX, event.offsetY].map((each) => (each * width) / canvas.clientWidth);
    const [across, down] = event.buttons && before ? pointer.map((each, k) => (each - before[k]) / 3) : [0, 0];
    turnTo(turn - across, tilt + down);
  });
  canvas.addEventListener("pointerleave", () => (pointer = null));
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [10, 0], ArrowRight: [-10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] }[event.key];
    if (step) event.preventDefault(), turnTo(turn + step[0], tilt + step[1]);
  });
  for (const button of box.querySelectorAll("button")) button.addEventListener("click", () => turnTo(+button.dataset.turn, +button.dataset.tilt));
  box.addEventListener("change", draw);
  box.hidden = false;
  draw();
})();
